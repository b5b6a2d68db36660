"""Builds a model from format 2. It calls nothing but fixed builders and listed constructors."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens.io.archive import array_at, require
from fastens.io.checks import check_trees
from fastens.io.classes import CLASSES
from fastens.io.plain_values import BUILDERS
from fastens.io.states import built
from fastens.io.trees import split_array, split_targets, split_trees
from fastens.tree.estimators import BaseTree
from fastens.tree.structure import Tree

MAX_NESTING = 100  # An estimator inside another takes two to four levels.
MAX_SAVED_TREES = 2**20
# Of arrays, containers and objects. One that is shared counts wherever it is used, since a few
# lines could otherwise describe a model that takes for ever to print, clone or predict with.
MAX_SAVED_PARTS = 2**23

_DTYPE = re.compile(r"[<|][biufUS]\d{1,7}|<[Mm]8(\[\d*[a-zA-Z]{1,2}\])?")


def padded(n_bytes: int) -> int:
    """Every array starts at a multiple of eight bytes."""
    return -(-n_bytes // 8) * 8


class Reader:
    """`value` builds what a node describes. Each array takes the next bytes of `data`."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self._data, self._position = memoryview(data), 0  # type: ignore[arg-type]
        self._shared: list[tuple[Any, int, int]] = []  # With its parts and its levels of nesting.
        self._n_parts = self._n_trees = self._depth = self._deepest = 0

    def whole(self, node: Any) -> Any:
        value = self.value(node)
        require(self._position == len(self._data), "data")
        return value

    def value(self, node: Any) -> Any:
        if type(node) not in (list, dict):
            return node
        content: Any
        ((tag, content),) = [("list", node)] if type(node) is list else node.items()
        if tag == "same":
            require(type(content) is int and 0 <= content < len(self._shared), "same")
            value, n_parts, n_levels = self._shared[content]
            self._count(n_parts, n_levels)
            return value
        n_before, deepest, self._deepest = self._n_parts, self._deepest, 0
        self._count(1, 1)
        self._depth += 1
        value = self._compound(tag, content)
        self._depth -= 1
        if tag in ("object", "index"):
            self._shared.append((value, self._n_parts - n_before, self._deepest - self._depth))
        self._deepest = max(self._deepest, deepest)
        return value

    def _count(self, n_parts: int, n_levels: int) -> None:
        self._n_parts += n_parts
        self._deepest = max(self._deepest, self._depth + n_levels)
        if self._deepest > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if self._n_parts > MAX_SAVED_PARTS:
            raise ValueError(f"it has more than the limit of {MAX_SAVED_PARTS:,} parts")

    def _compound(self, tag: str, content: Any) -> Any:
        if tag == "array":
            return self._array(*content)
        if tag == "object":
            return built(*self._object(*content))
        if tag == "vectors":
            return self._vectors(*map(self.value, content))
        if tag == "members":
            return self._members(*content)
        if tag in ("tree", "trees"):
            trees = self._trees(content)
            return trees if tag == "trees" else trees[0]
        if (tag != "list" and tag not in BUILDERS) or type(content) is not list:
            raise ValueError(f"it holds a value of the unknown kind {tag!r}")
        items = list(map(self.value, content))
        return items if tag == "list" else BUILDERS[tag](*items)

    def _fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in nodes.items()}

    def _array(self, name: str, shape: list[int], order: str) -> NDArray[Any]:
        require(_DTYPE.fullmatch(name) and order in ("C", "F"), "array")
        view = array_at(self._data, self._position, np.dtype(name), tuple(shape), order == "F")
        self._position += padded(view.nbytes)
        return view.astype(view.dtype.newbyteorder("="))  # A copy, which is aligned and writable.

    def _vectors(self, joined: Any, lengths: Any) -> list[NDArray[np.float64]]:
        require(type(joined) is type(lengths) is np.ndarray, "vectors")
        require(joined.ndim == lengths.ndim == 1 and lengths.dtype == np.int64, "vectors")
        self._count(len(lengths), 1)
        require(lengths.min(initial=0) >= 0 and sum(lengths.tolist()) == len(joined), "vectors")
        return split_array(joined, lengths)

    def _object(
        self, name: str, parameters: dict[str, Any], state: dict[str, Any]
    ) -> tuple[type, dict[str, Any], dict[str, Any]]:
        if name not in CLASSES:
            raise ValueError(f"it holds a {name!r}, which is not a class that this release loads")
        parameters, state = self._fields(parameters), self._fields(state)
        if "leaf_targets_" in state:
            (state["leaf_targets_"],) = split_targets([state["structure_"]], state["leaf_targets_"])
        return CLASSES[name], parameters, state

    def _trees(self, nodes: dict[str, Any]) -> list[Tree]:
        arrays = self._fields(nodes)
        self._n_trees += len(arrays["n_leaves"])
        check_tree_count(self._n_trees)
        return split_trees(arrays)

    def _members(self, shared: list[Any], joined: dict[str, Any], targets: dict[str, Any]) -> Any:
        n_before = self._n_parts
        kind, parameters, state = self._object(*shared)
        n_parts = self._n_parts - n_before + len(state)  # Each member gets a copy of the state.
        require(issubclass(kind, BaseTree), "members")
        trees = self._trees(joined)
        self._count(len(trees) * n_parts, 0)
        first = built(kind, parameters, state | {"structure_": trees[0]})
        check_trees(first, trees)
        members = [first.with_tree(tree, first.n_features_in_) for tree in trees]
        if targets:
            for member, own in zip(
                members, split_targets(trees, self._fields(targets)), strict=True
            ):
                member.leaf_targets_ = own
        return members


def check_tree_count(n_trees: int) -> None:
    if n_trees > MAX_SAVED_TREES:
        raise ValueError(f"it has more than the limit of {MAX_SAVED_TREES:,} trees")
