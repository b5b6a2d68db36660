"""Fitted members of any kind that predict together."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.rows import refuse_rows
from fastens._data.dataset import count_rows, take_features, take_rows
from fastens._engine.runner import map_row_chunks, run_locally
from fastens._threads.pool import raise_if_cancelled, thread_count
from fastens.learners.learner import Ballot
from fastens.learners.linear_members import linear_sums
from fastens.learners.predictions import predict_member

# Members whose ballots are held at once when they, not the rows, are spread over threads.
MEMBERS_AT_ONCE = 32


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
