"""Keeps libsvm and liblinear fits reproducible on threads.

Each library has one random generator for the whole process. Every fit reseeds it, and some
solvers then draw from it. Fits that only reseed may overlap; a fit that draws runs alone.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from sklearn.utils.validation import has_fit_parameter

from fastens._threads.forks import in_forked_child
from fastens._threads.pool import thread_budget
from fastens.learners.nesting import parts_of

_changed = threading.Condition()
_running: list[bool] = []  # For each fit under way, whether it draws.
_holding: ContextVar[bool] = ContextVar("fastens_holds_generator", default=False)


def generator_users(estimator: Any) -> list[Any]:
    """The estimator, and those nested in it, that fit through libsvm or liblinear.

    Our own ensembles are not searched, because their members take turns themselves.
    """
    modules = [base.__module__ for base in type(estimator).__mro__]
    if modules[0].startswith("fastens.") and has_fit_parameter(estimator, "spans"):
        return []
    uses = getattr(estimator, "solver", None) == "liblinear" or any(
        module.startswith("sklearn.svm") for module in modules
    )
    nested = [user for _, part in parts_of(estimator) for user in generator_users(part)]
    return [estimator, *nested] if uses else nested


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
    changed, running = _changed, _running  # A fork during the fit replaces both in the child.
    with changed:
        changed.wait_for(lambda: not (running if draws else any(running)))
        running.append(draws)
    token = _holding.set(True)
    try:
        with thread_budget(1) if draws else nullcontext():
            yield
    finally:
        _holding.reset(token)
        with changed:
            running.remove(draws)
            changed.notify_all()


def _forget_other_threads() -> None:
    global _changed, _running
    _changed, _running = threading.Condition(), []


in_forked_child(_forget_other_threads)
