"""One fitted tree, as small arrays that depend on neither the bins nor the training data."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.tree.nodes import match_top, sum_upward
from fastens._kernels.tree.pack import measure_depths
from fastens._threads.forks import cached_property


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
        values = (self.pure[:, None] == np.arange(self.values.shape[1])).astype(np.float64)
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
        return self.sum_below(self._by_node(by_leaf))

    def _by_node(self, by_leaf: NDArray[Any]) -> NDArray[np.float64]:
        """`by_leaf` in the order of the nodes, with zeros for the splits."""
        padded = np.concatenate([np.zeros((1, *by_leaf.shape[1:])), by_leaf])
        return padded.take(np.maximum(-self.links.astype(np.intp), 0), axis=0)

    def node_values(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each node's share of the weight, and its means or class shares."""
        shares = self.weights / self.weights.sum(dtype=np.float64)
        node_shares, leaf_values = self.node_sums(shares), self.leaf_values()
        values = self.node_sums(leaf_values * shares[:, None]) / node_shares[:, None]
        return node_shares, np.where(self.links[:, None] < 0, self._by_node(leaf_values), values)

    def gains(self, shares: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[Any]:
        """Each split's fall in weighted impurity, summed over outputs, from `node_values`."""
        parents, inner = np.empty(len(self.features), np.intp), np.flatnonzero(self.links >= 0)
        parents.put(self.links.take(inner), inner)
        children, before = values[1:], values.take(parents.repeat(2), axis=0)
        if self.entropy:
            ratios = np.divide(children, before, np.ones_like(before), where=children * before > 0)
            falls = children * np.log2(ratios)
        else:
            falls = (children - before) ** 2
        by_child = shares[1:] * np.einsum("ij->i", falls)  # `sum` is slow along a short axis.
        return np.maximum(by_child[::2] + by_child[1::2], 0)

    def importances(self, n_features: int) -> NDArray[np.float64]:
        """Each feature's share of the fall in impurity; zeros if there is none."""
        shares, values = self.node_values()
        values /= abs(values).max() or 1  # Their squares may overflow.
        totals = np.bincount(self.features, self.gains(shares, values), n_features)
        return totals / (totals.sum() or 1.0)

    def depth(self) -> int:
        return int(self.checked_links()[1].max())
