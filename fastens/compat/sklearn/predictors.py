"""Boosted trees as scikit-learn's `HistGradientBoosting` holds them, which is what SHAP reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from fastens.boosting.losses import Floats
from fastens.tree.bins import Bins
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.structure import Tree

_BITSET_LEVELS = 256


@dataclass(frozen=True)
class BoostedRounds:
    """fastens' trees, which start from zero. A round has one for each column of the scores."""

    ensemble: TreeEnsemble
    gains: Floats  # Of every split, tree after tree.
    bin_thresholds: list[Floats]

    def __len__(self) -> int:
        return len(self.ensemble.trees) // self.ensemble.width

    def export(self) -> list[list[Any]]:
        trees, width = self.ensemble.trees, self.ensemble.width
        gains = np.split(self.gains, np.cumsum([len(tree.features) for tree in trees]))
        predictors = list(map(_predictor, trees, gains))
        rounds = [predictors[first : first + width] for first in range(0, len(trees), width)]
        move_to_bins(rounds, self.bin_thresholds)
        return rounds


def bin_mapper(bins: Bins, max_bins: int, categories: list[Floats | None] | None) -> Any:
    """A fitted scikit-learn mapper with fastens' edges. It knows each category's levels."""
    levels = categories or [None] * len(bins.edges)
    marks = np.array([each is not None for each in levels])
    mapper = _BinMapper(n_bins=max_bins + 1, known_categories=categories)
    mapper.is_categorical = marks if categories else None
    mapper.is_categorical_, mapper.missing_values_bin_idx_ = marks.astype(np.uint8), max_bins
    mapper.bin_thresholds_ = [
        edges[np.isfinite(edges)] if own is None else own
        for edges, own in zip(bins.edges, levels, strict=True)
    ]
    n_thresholds = np.array([len(each) for each in mapper.bin_thresholds_])
    mapper.n_bins_non_missing_ = (n_thresholds + ~marks).astype(np.uint32)
    return mapper


def move_to_bins(rounds: list[list[Any]], bin_thresholds: list[Floats]) -> None:
    """Give each numeric split the number of the bin that holds its threshold."""
    for nodes in (predictor.nodes for predictors in rounds for predictor in predictors):
        splits = np.flatnonzero((nodes["is_leaf"] | nodes["is_categorical"]) == 0)
        pairs = zip(nodes["feature_idx"][splits], nodes["num_threshold"][splits], strict=True)
        nodes["bin_threshold"][splits] = [bin_thresholds[f].searchsorted(t) for f, t in pairs]


def _predictor(tree: Tree, gains: Floats) -> Any:
    """The same nodes under the same numbers."""
    inner = tree.links >= 0
    splits = tree.links[inner].astype(np.intp)
    categorical = np.isnan(tree.thresholds)
    nodes = np.zeros(len(inner), PREDICTOR_RECORD_DTYPE)
    nodes["is_leaf"], nodes["gain"], nodes["depth"] = ~inner, -1, tree.checked_links()[1]
    nodes["value"], nodes["count"] = tree.node_values()[1][:, 0], tree.node_sums(tree.n_rows)
    nodes["left"][inner], nodes["right"][inner] = 2 * splits + 1, 2 * splits + 2
    by_split = {
        "feature_idx": tree.features,
        "num_threshold": np.where(categorical, 0, tree.thresholds),
        "missing_go_to_left": tree.missing_left,
        "gain": gains,
        "is_categorical": categorical,
        "bitset_idx": np.where(categorical, categorical.cumsum() - 1, 0),
    }
    for name, values in by_split.items():
        nodes[name][inner] = values[splits]
    bitsets = _bitsets(tree)  # A level is its own bin, so one table serves for both.
    return TreePredictor(nodes, bitsets, bitsets.copy())


def _bitsets(tree: Tree) -> NDArray[np.uint32]:
    """For each categorical split, one bit for each level that goes left."""
    lefts = np.zeros((len(tree.level_counts), _BITSET_LEVELS), bool)
    lefts[np.arange(len(lefts)).repeat(tree.level_counts), tree.levels] = True
    return np.packbits(lefts, axis=1, bitorder="little").view("<u4").astype(np.uint32)
