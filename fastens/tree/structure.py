"""One fitted tree, as small arrays that depend on neither the bins nor the training data."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.tree.nodes import match_top, merge_upward, sum_upward
from fastens._kernels.tree.pack import measure_depths
from fastens._threads.forks import cached_property

Floats = NDArray[np.float64]


def _no_levels() -> NDArray[np.uint16]:
    return np.empty(0, np.uint16)


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root, and split k has the children 2k + 1 (left) and 2k + 2.

    A numeric split sends values up to its threshold left. A categorical split has a threshold of
    NaN, and sends the levels that it lists left and all others right. Missing values go by
    `missing_left` in both. Arrays of whole numbers may have any integer dtype. The arrays become
    read-only; `dataclasses.replace` makes a tree with others.
    """

    links: NDArray[Any]  # Each node's split number, or ~ its leaf number.
    features: NDArray[Any]  # By split.
    thresholds: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    n_rows: NDArray[Any]  # By leaf.
    weights: NDArray[Any]
    pure: NDArray[Any]  # The leaf's only class, or -1 if it has the next row of `values`.
    values: NDArray[Any]  # A column an output (means), or a class of an output (weights).
    variances: NDArray[Any]  # By leaf, summed over the outputs; empty for classes.
    n_classes: tuple[int, ...] = ()  # By output; empty for regression.
    entropy: bool = False
    needs_float64: bool = False  # Whether it splits a feature that float32 would blur.
    # How many levels each categorical split lists, and those levels: sorted, split after split.
    level_counts: NDArray[Any] = field(default_factory=_no_levels)
    levels: NDArray[Any] = field(default_factory=_no_levels)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def views(self) -> dict[str, Any]:
        """Other forms of this tree that are worth keeping, but not worth pickling."""
        return {}

    @property
    def n_leaves(self) -> int:
        return len(self.pure)

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes) or self.values.shape[1]

    def mixed_values(self) -> NDArray[np.float64]:
        """The predictions of the leaves that have a row of `values`."""
        if not self.n_classes:
            return self.values
        return np.asarray(self.values / self.weights[self.pure < 0, None], np.float64)

    def leaf_values(self) -> NDArray[np.float64]:
        """Each leaf's means or class shares."""
        if len(self.values) == self.n_leaves:
            return self.mixed_values()
        values = np.zeros((self.n_leaves, self.values.shape[1]))
        values[np.arange(self.n_leaves), self.pure] = 1
        values[self.pure < 0] = self.mixed_values()
        return values

    def likeliest(self) -> NDArray[np.intp]:
        """Each leaf's likeliest class of each output. A tie goes to the first."""
        outputs = np.split(self.values, np.cumsum(self.n_classes)[:-1], axis=1)
        classes = self.pure.astype(np.intp)[:, None].repeat(len(outputs), axis=1)
        classes[self.pure < 0] = np.column_stack([each.argmax(axis=1) for each in outputs])
        return classes

    def checked_links(self) -> tuple[NDArray[np.int32], NDArray[np.uint32]]:
        """A copy of the links that is safe for kernels, and each node's depth."""
        links = self.links.astype(np.int32).ravel()
        depths = np.zeros(len(links), np.uint32)
        if not measure_depths(links, depths):
            raise ValueError("a tree's links are inconsistent")
        return links, depths

    def leaves_in(self, top: "Tree") -> NDArray[np.intp]:
        """For each leaf, the one that holds its rows in `top`: this tree, cut off at some depth."""
        (links, _), (top_links, _) = self.checked_links(), top.checked_links()
        matches, is_leaf = np.zeros(len(links), np.int32), links < 0
        match_top(links, top_links, matches)
        leaves = np.empty(self.n_leaves, np.intp)
        leaves[~links[is_leaf]] = ~top_links[matches[is_leaf]]
        return leaves

    def sum_below(self, by_node: NDArray[np.float64]) -> NDArray[np.float64]:
        """Add to each node's entry, in place, those of all the nodes below it."""
        sum_upward(self.links.astype(np.int32), by_node.reshape(len(self.links), -1))
        return by_node

    def node_sums(self, by_leaf: NDArray[Any]) -> NDArray[np.float64]:
        """For each node, the sum of `by_leaf` over its leaves."""
        return self.sum_below(self._by_link(by_leaf)[self.links])

    def node_values(self) -> tuple[Floats, Floats, Floats]:
        """Each node's share of the weight, its means or class shares, and its split's gain.

        A gain is the fall in weighted impurity, summed over the outputs. A leaf's is 0.
        """
        shares, values, gains = self._merged(self.leaf_values())
        return shares[self.links], values[self.links], np.append(gains, 0)[self.links.clip(-1)]

    def importances(self, n_features: int) -> NDArray[np.float64]:
        """Each feature's share of the fall in impurity; zeros if there is none."""
        values = self.leaf_values()
        _, _, gains = self._merged(values / (abs(values).max() or 1))  # Or squares may overflow.
        totals = np.bincount(self.features, gains, n_features)
        return totals / (totals.sum() or 1.0)

    def _merged(self, leaf_values: Floats) -> tuple[Floats, Floats, Floats]:
        """The shares and values by link, and the gains by split."""
        shares = self._by_link(self.weights / self.weights.sum(dtype=np.float64))
        values, gains = self._by_link(leaf_values), np.empty(len(self.features))
        if {self.links.shape, shares.shape, values.shape[:1]} != {(2 * len(gains) + 1,)}:
            raise ValueError("the lengths of a tree's arrays are inconsistent")
        merge_upward(self.links.astype(np.int32), self.entropy, shares, values, gains)
        return shares, values, gains

    def _by_link(self, by_leaf: NDArray[Any]) -> Floats:
        """A table that a link indexes: zeros for the splits, and then `by_leaf` backwards."""
        table = np.zeros((len(self.features) + len(by_leaf), *by_leaf.shape[1:]))
        table[len(self.features) :] = by_leaf[::-1]
        return table

    def depth(self) -> int:
        return int(self.checked_links()[1].max())
