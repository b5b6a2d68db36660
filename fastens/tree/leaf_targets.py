"""A small sample of the training targets in each leaf, and quantiles from many trees' samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.jit import kernel_array
from fastens._kernels.tree.quantiles import leaf_quantiles, sample_targets
from fastens.tree.structure import Tree

_SAMPLES_A_TREE = 2048  # Shared evenly among its leaves.
_LEAST_A_LEAF = 2
_SAMPLES_A_ROW = 4096  # A prediction reads no more, unless there are more trees than this.


@dataclass(frozen=True, eq=False)
class LeafTargets:
    """Within a leaf, every sample stands for the same share of its weight."""

    counts: NDArray[Any]  # By leaf. A leaf without samples has only the targets in `means`.
    samples: NDArray[np.float64]  # Leaf after leaf, with a column an output.
    means: NDArray[np.float64]  # The tree's own `values`, before any later shrinking.


def sample_leaves(
    tree: Tree,
    targets: NDArray[np.float64],
    weights: NDArray[np.float64],
    starts: NDArray[Any],
    whole: bool,
    seed: int,
) -> LeafTargets:
    """Sample a bag that is grouped by leaf. `whole` says that its weights are counts."""
    most = max(_SAMPLES_A_TREE // tree.n_leaves, _LEAST_A_LEAF)
    counts = np.empty(tree.n_leaves, np.int64)
    samples = np.empty((tree.n_leaves * most, targets.shape[1]))
    n_kept = sample_targets(
        *(targets, weights, kernel_array(starts, np.int64), kernel_array(tree.n_rows, np.int64)),
        *(kernel_array(tree.weights, np.float64), kernel_array(tree.values, np.float64)),
        *(whole, most, seed % 2**63, counts, samples),
    )
    return LeafTargets(
        counts.astype(np.min_scalar_type(most)), samples[:n_kept].copy(), tree.values
    )


class QuantileTable:
    """The samples of all of a forest's leaves, end to end, as the kernel reads them."""

    def __init__(self, targets: Sequence[LeafTargets]) -> None:
        most = max(_SAMPLES_A_ROW // len(targets), 1)
        # Each tree thins its leaves from another offset, so together they miss no part of them.
        offsets = (np.arange(len(targets)) + 0.5) / len(targets)
        counts, samples = zip(*map(_thinned, targets, [most] * len(targets), offsets), strict=True)
        self._first_leaves = np.cumsum([0, *map(len, counts[:-1])])
        self._starts = np.append(0, np.cumsum(np.concatenate(counts)))
        self._most = max(int(each.max()) for each in counts)
        self._samples = kernel_array(np.concatenate(samples).T, np.float64)

    def quantiles(self, leaves: NDArray[np.intp], levels: NDArray[np.float64]) -> NDArray[Any]:
        """Rows x outputs x levels, given each row's leaf in each tree."""
        leaves, order = kernel_array(leaves + self._first_leaves, np.int64), np.argsort(levels)
        out = np.empty((len(self._samples), len(leaves), len(levels)))
        for samples, own in zip(self._samples, out, strict=True):
            leaf_quantiles(leaves, self._starts, samples, self._most, levels[order], own)
        return out[:, :, np.argsort(order)].transpose(1, 0, 2)


def _thinned(targets: LeafTargets, most: int, offset: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """One tree's counts and samples, with from 1 to `most` for every leaf."""
    counts, samples = targets.counts.astype(np.int64), targets.samples
    if counts.max() > most:
        leaves = np.repeat(np.arange(len(counts)), counts)
        samples = np.column_stack([each[np.lexsort((each, leaves))] for each in samples.T])
        kept = np.minimum(counts, most)
        leaves = np.repeat(np.arange(len(counts)), kept)
        places = np.arange(len(leaves)) - (np.cumsum(kept) - kept)[leaves]
        places = ((places + offset) * counts[leaves] / kept[leaves]).astype(np.int64)
        counts, samples = kept, samples[(np.cumsum(counts) - counts)[leaves] + places]
    filled = np.repeat(targets.means, np.maximum(counts, 1), axis=0)
    filled[np.repeat(counts > 0, np.maximum(counts, 1))] = samples
    return np.maximum(counts, 1), filled
