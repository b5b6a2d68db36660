"""Copies a grown tree out of its thread's buffers, into the small arrays of a `Tree`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.tree.codes import place_thresholds
from fastens._kernels.tree.layout import PROGRESS, Grown
from fastens.tree.bins import Bins
from fastens.tree.rules import Rules
from fastens.tree.structure import Tree


def used_part(grown: Grown, progress: NDArray[np.void]) -> Grown:
    """The part of the buffers that holds the tree."""
    counts = dict(zip(PROGRESS.names or (), progress.item(), strict=True))
    n_splits, n_leaves = counts["n_splits"], counts["n_leaves"]
    return grown._replace(
        links=grown.links[: n_splits + n_leaves],
        splits=grown.splits[:n_splits],
        leaves=grown.leaves[:n_leaves],
        values=grown.values[: counts["n_mixed"]],
        levels=grown.levels[: counts["n_listed"]],
        stubs=grown.stubs[:n_splits],
        stub_values=grown.stub_values[:n_splits],
    )


def cut_at(grown: Grown, depth: int) -> Grown:
    """What would have grown with this `max_depth`: splits at that depth become their stubs."""
    kept, stubs = grown.stubs["depth"] < depth, grown.stubs["depth"] == depth
    leaves = grown.leaves["depth"] <= depth
    split_links = np.where(kept, kept.cumsum() - 1, ~(leaves.sum() + stubs.cumsum() - 1))
    new_links = np.concatenate([split_links, ~(leaves.cumsum() - 1)[::-1]])
    categorical = grown.splits["cut"] == 0
    values = grown.values[leaves[grown.leaves["pure"] < 0]], grown.stub_values[stubs]
    return grown._replace(
        links=new_links[grown.links[np.r_[True, kept.repeat(2)]]],
        splits=grown.splits[kept],
        leaves=np.concatenate([grown.leaves[leaves], grown.stubs[stubs]]),
        values=np.concatenate(values),
        levels=grown.levels[kept[categorical].repeat(grown.splits["n_listed"][categorical])],
    )


def harvest(grown: Grown, bins: Bins, rules: Rules, whole: bool, peak: float, unit: float) -> Tree:
    """The tree. `whole` says that all weights are whole numbers, and targets were in `unit`.

    Variances are only for display, so they are float32 where the `peak` target allows.
    """
    splits, leaves = grown.splits, grown.leaves
    features, thresholds = splits["feature"].copy(), np.empty(len(splits))
    place_thresholds(bins.ruler, features, splits["cut"].copy(), splits["high"].copy(), thresholds)
    values, variances = grown.values, np.empty(0)
    weights = _narrowed(leaves["weight"]) if whole else leaves["weight"].copy()
    pure = leaves["pure"].astype(np.min_scalar_type(-rules.n_channels))
    if not rules.classifies:
        with np.errstate(over="ignore"):  # The variance of huge targets has no float.
            values, variances = values * unit, leaves["variance"] * unit * unit
        variances = variances.astype(np.float32 if 1e-10 < peak < 1e18 else np.float64)
    elif rules.is_constrained:
        weights, values = exact_class_weights(leaves["weight"], leaves["average"])
        pure = np.full_like(pure, -1)
    else:
        values = (values.round() if whole else values).astype(weights.dtype)
    return Tree(
        links=grown.links.astype(np.min_scalar_type(-len(leaves))),
        features=features.astype(np.min_scalar_type(len(bins.edges))),
        thresholds=thresholds,
        missing_left=splits["missing_left"].copy(),
        n_rows=_narrowed(leaves["n_rows"]),
        weights=weights,
        pure=pure,
        values=values,
        variances=variances,
        n_classes=rules.n_classes,
        entropy=rules.entropy,
        needs_float64=bool(bins.needs_float64.take(features).any()),
        **_levels(splits, grown.levels) if rules.n_levels.any() else {},
    )


def _narrowed(counts: NDArray[Any]) -> NDArray[Any]:
    return counts.astype(np.min_scalar_type(int(counts.max())))


def _levels(splits: NDArray[np.void], listed: NDArray[np.uint16]) -> dict[str, Any]:
    counts = splits["n_listed"][splits["cut"] == 0]
    in_order = np.sort(np.arange(len(counts)).repeat(counts) << 16 | listed)
    return {"level_counts": counts, "levels": in_order.astype(np.uint16)}


def exact_class_weights(
    weights: NDArray[np.float64], shares: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Leaf weights and class weights that give the second class these shares.

    Both factors are rounded to 26 bits, so their product is exact and division gives the share
    back. Otherwise two leaves with one bound could differ in the last bit, the wrong way round.
    """
    fractions, exponents = np.frexp(weights)
    weights = np.ldexp(np.round(fractions * 2**26), exponents - 26)
    shares = np.round(shares.clip(0, 1) * 2**26) / 2**26
    return weights, np.column_stack([weights * (1 - shares), weights * shares])
