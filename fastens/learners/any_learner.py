"""Bagging's members for any scikit-learn learner or Pipeline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.rows import refuse_cells, refuse_rows
from fastens._data.columns import check_columns, numeric_features
from fastens._data.dataset import Dataset, count_rows, take_features, take_rows
from fastens._data.frames import is_frame
from fastens._engine.runner import map_row_chunks, run_locally
from fastens._threads.pool import raise_if_cancelled, thread_count
from fastens.learners.learner import Ballot
from fastens.learners.linear_members import linear_sums
from fastens.learners.member_inputs import needs_finite_numbers, needs_frame, takes_documents
from fastens.learners.members import Trainer, predict_member
from fastens.resampling.plan import Draw

# Members whose ballots are held at once when they, not the rows, are spread over threads.
MEMBERS_AT_ONCE = 32


class AnyLearner:
    """Gives each member a copy of its drawn rows, and leaves what X may hold to it."""

    def __init__(self, estimator: Any, ballot: Ballot, labels: NDArray[Any] | None = None) -> None:
        self._trainer = Trainer(estimator, allow_one_class=True, labels=labels)
        self._ballot = ballot
        self._keeps_frames = False
        self._needs_finite = needs_finite_numbers(estimator)

    @property
    def takes_weights(self) -> bool:
        return self._trainer.takes_weights

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        learner = self._trainer.template
        if len(X.shape) == 1 and np.asarray(X).dtype.kind in "OSTU" and takes_documents(learner):
            check_columns(ensemble, np.empty((1, 1)), reset)
            return np.asarray(X)
        if reset:
            self._keeps_frames = is_frame(X) and needs_frame(learner, X)
        if is_frame(X) and self._keeps_frames and count_rows(X):
            check_columns(ensemble, X, reset)
            return X
        X = numeric_features(
            ensemble,
            X,
            reset,
            accept_sparse=["csr", "csc"] if reset else "csr",
            dtype="numeric" if is_frame(X) or self._needs_finite else None,
            ensure_all_finite=False,
        )
        if self._needs_finite and isinstance(X, np.ndarray) and not np.isfinite(X).all():
            # A member would report its bag's row number, and only if it drew that row.
            refuse_cells(ensemble, ~np.isfinite(X), "contains NaN or infinity")
        return X

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        return data

    def __call__(self, data: Dataset, draw: Draw) -> Any:
        return self._trainer(data, draw)

    def committee(
        self, members: Sequence[Any], features: Sequence[NDArray[np.intp] | None]
    ) -> "AnyCommittee":
        return AnyCommittee(list(members), list(features), self._ballot, self._trainer.labels)


class AnyCommittee:
    """Asks each member in turn, a chunk of rows at a time."""

    def __init__(
        self,
        members: list[Any],
        features: list[NDArray[np.intp] | None],
        ballot: Ballot,
        labels: NDArray[Any] | None = None,
    ) -> None:
        self.members = members
        self._features = features
        self._classes = np.arange(ballot.width) if labels is None else labels
        self._ballot = ballot

    def mean(self, X: Any, n_jobs: int | None) -> NDArray[np.float64]:
        together = linear_sums(self.members, self._features, self._ballot, X)
        sums = map_row_chunks(together or partial(self._sums, n_jobs=n_jobs), X, n_jobs)
        refuse_rows("a member's prediction", np.isnan(sums).any(axis=1), "is NaN")
        return sums / len(self.members)

    def held_out_sums(self, X: Any, held_out: NDArray[np.bool_]) -> NDArray[np.float64]:
        sums = np.zeros((count_rows(X), self._ballot.width))
        for index, marks in enumerate(held_out):
            raise_if_cancelled()
            rows = np.flatnonzero(marks)
            if len(rows):
                sums[rows] += self._cast(index, take_rows(X, rows))
        return sums

    def _sums(self, X: Any, n_jobs: int | None) -> NDArray[np.float64]:
        sums = np.zeros((count_rows(X), self._ballot.width))
        for first in range(0, len(self.members), MEMBERS_AT_ONCE):
            for ballot in run_locally(
                lambda offset: self._cast(first + offset, X),  # noqa: B023
                min(MEMBERS_AT_ONCE, len(self.members) - first),
                thread_count(n_jobs),
            ):
                sums += ballot
        return sums

    def _cast(self, index: int, X: Any) -> NDArray[Any]:
        """One member's ballot, rows x width."""
        member, X = self.members[index], take_features(X, self._features[index])
        if self._ballot.n_classes is None:
            return predict_member(member, X).reshape(-1, self._ballot.width)
        if self._ballot.hard or not hasattr(member, "predict_proba"):
            return np.asarray(predict_member(member, X).reshape(-1, 1) == self._classes)
        return predict_member(member, X, "predict_proba", self._classes)
