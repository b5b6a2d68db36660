"""Keeps libsvm and liblinear fits reproducible on threads.

Each library has one random generator for the whole process. Every fit reseeds it, and some
solvers then draw from it. Fits that only reseed may overlap; a fit that draws runs alone.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from fastens._threads.pool import thread_budget

_changed = threading.Condition()
_running: list[bool] = []  # For each fit under way, whether it draws.
_holding: ContextVar[bool] = ContextVar("fastens_holds_generator", default=False)


def generator_users(estimator: Any) -> list[Any]:
    """The estimator, and those nested in it, that fit through libsvm or liblinear."""
    parts = [estimator, *estimator.get_params(deep=True).values()]
    return [
        part
        for part in parts
        if getattr(part, "solver", None) == "liblinear"
        or any(base.__module__.startswith("sklearn.svm") for base in type(part).__mro__)
    ]


def turn_at_generator(estimator: Any, users: list[Any], X: Any) -> AbstractContextManager[None]:
    """The context in which to fit `estimator`, whose `generator_users` are `users`."""
    if not users or _holding.get():
        return nullcontext()
    # Behind a Pipeline's other steps, the shape that decides dual="auto" is unknown.
    tall = users == [estimator] and len(X.shape) == 2 and X.shape[0] >= X.shape[1]
    return _turn(any(_draws(user, tall) for user in users))


def _draws(estimator: Any, tall: bool) -> bool:
    if hasattr(estimator, "kernel"):
        return getattr(estimator, "probability", False) is True
    dual = getattr(estimator, "dual", True)
    smooth = getattr(estimator, "loss", "squared").startswith("squared")
    primal = dual is False or (dual == "auto" and tall and smooth)
    l1 = getattr(estimator, "penalty", None) == "l1" or bool(getattr(estimator, "l1_ratio", 0))
    return l1 or not primal or getattr(estimator, "multi_class", None) == "crammer_singer"


@contextmanager
def _turn(draws: bool) -> Iterator[None]:
    with _changed:
        _changed.wait_for(lambda: not (_running if draws else any(_running)))
        _running.append(draws)
    token = _holding.set(True)
    try:
        with thread_budget(1) if draws else nullcontext():
            yield
    finally:
        _holding.reset(token)
        with _changed:
            _running.remove(draws)
            _changed.notify_all()
