"""Several unequal models, given by name: reading the list, fitting each, checking outputs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

from fastens._checks.rows import refuse_rows
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens.learners.members import check_learner
from fastens.learners.out_of_fold import EveryPair, learners_for
from fastens.resampling.plan import Draw


def named_members(
    estimators: Any, reserved: Collection[str] = (), argument: str = "estimators"
) -> dict[str, Any]:
    """The members by name, from a dict or (name, estimator) pairs, without those set to "drop"."""
    pairs = member_pairs(estimators)
    if not pairs:
        raise ValueError(
            f"{argument} must be a non-empty list of (name, estimator) pairs, got {estimators!r}"
        )
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{argument} has the name {name!r} more than once")
        if "__" in name or name in reserved:
            raise ValueError(f"{argument} has the name {name!r}, which is reserved or holds '__'")
    members = {name: member for name, member in pairs if not _is_drop(member)}
    if not members:
        raise ValueError(f"every one of {argument} is 'drop'; at least one must remain")
    return members


def classifies_all(members: dict[str, Any]) -> bool:
    """Whether the members are classifiers. A mix with regressors is refused."""
    classifies = any(isinstance(m, BaseEstimator) and is_classifier(m) for m in members.values())
    for member in members.values():
        check_learner(member, classifies)
    return classifies


def fit_each(
    members: dict[str, Any],
    data: Dataset,
    rows: NDArray[np.intp],
    n_jobs: int | None,
    verbose: int = 0,
    labels: NDArray[Any] | None = None,
) -> dict[str, Any]:
    """A copy of each member, fitted on the same rows. For `labels`, see `learners_for`."""
    learners = learners_for(members.values(), labels)
    fitted = run(
        lambda data, pair: learners[pair[0]](data, pair[1]),
        data,
        EveryPair(len(learners), [Draw(rows)]),
        n_jobs=n_jobs,
        verbose=verbose,
    )
    return dict(zip(members, fitted, strict=True))


def finite_columns(name: str, output: NDArray[Any], rows: Any = None) -> NDArray[np.float64]:
    """A member's output as rows x columns. `rows` are its rows' positions in X, for the error."""
    columns = np.asarray(output, np.float64).reshape(len(output), -1)
    if not np.isfinite(columns).all():
        bad = np.flatnonzero(~np.isfinite(columns).all(axis=1))
        marks = np.bincount(bad if rows is None else rows[bad]) > 0
        refuse_rows(f"the member {name!r}", marks, "predicted NaN or infinity")
    return columns


def member_pairs(estimators: Any) -> list[tuple[str, Any]]:
    """Empty for anything malformed, which only `fit` may refuse."""
    items = list(estimators.items()) if isinstance(estimators, Mapping) else estimators
    if isinstance(items, list | tuple) and all(
        isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)
        for item in items
    ):
        return [(name, member) for name, member in items]
    return []


def _is_drop(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"
