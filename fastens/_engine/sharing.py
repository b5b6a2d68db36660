"""Lets the fits of a search on one fold reuse each other's rows, bins and bags.

Work is reused only where its inputs are equal, so sharing can never change a model.
"""

import functools
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import take_rows
from fastens.resampling.bags import BagPlan
from fastens.resampling.plan import Draw, Plan

Function = TypeVar("Function", bound=Callable[..., Any])

_KEPT_DRAWS = 2**24  # Over all the bags that are kept. Later bags are drawn again.


@dataclass
class SharedWork:
    """The latest result of each kind of work on a fold of `n_rows` rows."""

    n_rows: int
    depths: tuple[int, ...] = ()  # At which the forest being fitted will also be cut.
    latest: dict[Any, tuple[Any, Any]] = field(default_factory=dict)  # By kind: inputs, result.

    @contextmanager
    def used(self, depths: tuple[int, ...] = ()) -> Iterator[None]:
        token = _work.set(replace(self, depths=depths))
        try:
            yield
        finally:
            _work.reset(token)

    def reuse(self, kind: Any, inputs: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        earlier = self.latest.get(kind)
        if earlier is None or not _same(earlier[0], inputs):
            self.latest[kind] = earlier = inputs, compute()
        return earlier[1]


_work: ContextVar[SharedWork | None] = ContextVar("fastens_shared_work", default=None)


def shared_in_searches(function: Function) -> Function:
    """For a function of X that has no side effects, and whose result is never changed."""

    @functools.wraps(function)
    def reusing(X: Any, *args: Any, **kwargs: Any) -> Any:
        work, call = _work.get(), functools.partial(function, X, *args, **kwargs)
        if work is None or X.shape[0] != work.n_rows:  # Inner folds would displace the whole.
            return call()
        return work.reuse(function, (*args, *kwargs.items(), X), call)

    return cast(Function, reusing)


def shared_rows(X: Any, rows: NDArray[np.intp] | slice) -> Any:
    """These rows of X, for a learner that never changes them. A search copies its fold once."""
    work, take = _work.get(), functools.partial(take_rows, X, rows)
    if work is None or isinstance(rows, slice) or len(rows) != work.n_rows:
        return take()
    return work.reuse(take_rows, (rows, X), take)


def shared_bags(plan: BagPlan) -> Plan[Draw]:
    """The plan itself, or in a search one that keeps its bags for the next candidate."""
    work = _work.get()
    if work is None or plan.n_rows != work.n_rows:
        return plan
    recipe = pickle.dumps(replace(plan, members=range(0)))
    return _KeptBags(plan, work.reuse((BagPlan, plan.bag_size), (recipe,), dict))


def depths_to_cut() -> tuple[int, ...]:
    """The smaller values of `max_depth` that a search wants from the forest being fitted."""
    work = _work.get()
    return () if work is None else work.depths


@dataclass(frozen=True)
class _KeptBags:
    plan: BagPlan
    kept: dict[int, Draw]  # By member's number.

    def __reduce__(self) -> tuple[Any, ...]:
        return _KeptBags, (self.plan, {})  # Drawing a bag costs less than sending it.

    @property
    def bag_size(self) -> int:
        return self.plan.bag_size

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, index: int) -> Draw:
        number = self.plan.members[index]
        draw = self.kept.get(number) or self.plan[index]
        if number * self.bag_size < _KEPT_DRAWS:
            self.kept[number] = draw
        return draw


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, np.ndarray) and first.dtype == second.dtype:
        if first.__array_interface__ == second.__array_interface__:  # Two views of one memory.
            return True
        bits = f"u{first.itemsize}"  # As numbers, NaN would differ from itself.
        return np.array_equal(first.view(bits), second.view(bits))
    return isinstance(first, int | float | str | bytes) and first == second
