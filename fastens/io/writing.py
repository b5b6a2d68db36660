"""Turns a model into format 2: a JSON tree, and its arrays' bytes in the tree's order."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens.io.classes import NAMES
from fastens.io.plain_values import Unsaved, kind_of
from fastens.io.reading import MAX_NESTING, padded
from fastens.io.states import parameters_of, state_of
from fastens.io.trees import are_alike, join_targets, join_trees
from fastens.resampling.inner_folds import InnerFolds
from fastens.tree.estimators import BaseTree
from fastens.tree.structure import Tree

# No prediction reads these, so what no file can hold in them is replaced and not refused.
_ONLY_FOR_FITTING = {"cv", "scoring", "refit", "params", "best_params_", "_columns", "origins"}
_OF_ONE_TREE = "structure_", "leaf_targets_"
_MANY_VECTORS = 16  # A booster of several classes has one a tree, and they load faster as one.


class Writer:
    """`node` gives a value's JSON, and collects its arrays for `data`."""

    def __init__(self) -> None:
        self._chunks: list[NDArray[np.uint8]] = [np.empty(0, np.uint8)]
        # By id. The object is kept too, so that its id is not used again.
        self._shared: dict[int, tuple[int, Any]] = {}
        self._path: list[str] = []

    def data(self) -> NDArray[np.uint8]:
        return np.concatenate(self._chunks)

    def node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._shared:
            return {"same": self._shared[id(value)][0]}
        with self._inside(""):
            node = self._compound(value)
        if kind in NAMES or isinstance(value, pd.Index):
            self._shared[id(value)] = len(self._shared), value
        return node

    def _compound(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return self._list(value)
        if kind is np.ndarray and value.dtype.kind in "biufUSMm":
            return self._array(value)
        if kind in NAMES:
            return {"object": self._object(value, state_of(value))}
        if kind is Tree:
            return {"tree": self._fields(join_trees([value]))}
        if kind is InnerFolds:  # It stood in for this setting during one fit.
            return self.node(value.cv)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None
        if plain := kind_of(value):
            return {plain.tag: list(map(self.node, plain.parts(value)))}
        if _ONLY_FOR_FITTING.intersection(name[1:] for name in self._path):
            return self.node(Unsaved(f"<{getattr(value, '__name__', kind.__name__)}, not saved>"))
        place = "".join(self._path).lstrip(".") or "the model"
        library = kind.__module__.partition(".")[0]
        raise TypeError(f"{place} holds a {kind.__name__} of {library}, which has no saved form")

    def _list(self, items: list[Any]) -> Any:
        if items and all(type(item) is Tree for item in items) and are_alike(items):
            return {"trees": self._fields(join_trees(items))}
        if _differ_only_in_trees(items):
            return {"members": self._members(items)}
        if len(items) >= _MANY_VECTORS and all(map(_is_float_vector, items)):
            lengths = np.array([len(item) for item in items], np.int64)
            return {"vectors": [self._array(np.concatenate(items)), self._array(lengths)]}
        return list(map(self.node, items))

    def _members(self, members: list[Any]) -> list[Any]:
        """The settings that some tree estimators share, their trees, and their leaves' targets."""
        shared = {k: v for k, v in state_of(members[0]).items() if k not in _OF_ONE_TREE}
        trees, targets = [member.structure_ for member in members], {}
        if hasattr(members[0], "leaf_targets_"):
            targets = join_targets(trees, [member.leaf_targets_ for member in members])
        return [self._object(members[0], shared), *map(self._fields, (join_trees(trees), targets))]

    def _object(self, value: Any, state: dict[str, Any]) -> list[Any]:
        parameters = parameters_of(value)
        if callable(parameters.get("oob_score")):
            parameters["oob_score"] = True
        if "leaf_targets_" in state:
            targets = join_targets([value.structure_], [value.leaf_targets_])
            state = state | {"leaf_targets_": targets}
        return [NAMES[type(value)], self._fields(parameters), self._fields(state)]

    def _fields(self, values: dict[str, Any]) -> dict[str, Any]:
        nodes = {}
        for name, value in values.items():
            self._path[-1] = f".{name}"
            nodes[name] = self.node(value)
        return nodes

    def _array(self, array: NDArray[Any]) -> Any:
        """The order is kept, because the last bits of a matrix product depend on it."""
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        dtype = array.dtype.newbyteorder("<")
        content = array.astype(dtype, copy=False).ravel(order).view(np.uint8)  # type: ignore[arg-type]
        self._chunks += [content, np.zeros(padded(len(content)) - len(content), np.uint8)]
        return {"array": [dtype.str, list(array.shape), order]}

    @contextmanager
    def _inside(self, name: str) -> Iterator[None]:
        if len(self._path) >= MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        self._path.append(name)
        yield
        self._path.pop()


def _is_float_vector(item: Any) -> bool:
    return type(item) is np.ndarray and item.dtype == np.float64 and item.ndim == 1


def _differ_only_in_trees(items: list[Any]) -> bool:
    if not items or not isinstance(items[0], BaseTree) or type(items[0]) not in NAMES:
        return False
    first = vars(items[0])
    if "structure_" not in first or any(type(item) is not type(items[0]) for item in items):
        return False
    shared = first.keys() - {*_OF_ONE_TREE, "_cuts"}
    return all(
        own.keys() == first.keys() and all(_is_same(own[key], first[key]) for key in shared)
        for own in map(vars, items)
    ) and are_alike([item.structure_ for item in items])


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and a == b)
