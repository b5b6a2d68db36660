"""Out-of-fold predictions of one or several estimators, in one run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._data.dataset import Dataset, take_rows
from fastens._engine.runner import run
from fastens.learners.any_learner import AnyLearner
from fastens.learners.predictions import predict_member
from fastens.resampling.plan import Draw, Plan


@dataclass(frozen=True)
class EveryPair:
    """The plan of every model on every draw: items are (model number, draw), model by model."""

    n_models: int
    draws: Plan[Draw]

    def __len__(self) -> int:
        return self.n_models * len(self.draws)

    def __getitem__(self, index: int) -> tuple[int, Draw]:
        model, fold = divmod(index, len(self.draws))
        return model, self.draws[fold]


def learners_for(
    estimators: Iterable[Any], labels: NDArray[Any] | None, allow_one_class: bool = False
) -> list[AnyLearner]:
    """Learners for a y of class numbers. Classifiers see the `labels`, regressors the numbers."""
    return [
        AnyLearner(
            each, labels=labels if is_classifier(each) else None, allow_one_class=allow_one_class
        )
        for each in estimators
    ]


def fold_predictions(
    estimators: Sequence[Any],
    methods: Sequence[str],
    data: Dataset,
    plan: Plan[Draw],
    *,
    classes: NDArray[Any] | None = None,
    numbered: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[list[NDArray[Any]]]:
    """For each estimator and each draw, what its method returns for the held-out rows.

    With `numbered`, y holds positions in `classes`; see `learners_for`.
    """
    learners = learners_for(estimators, classes if numbered else None, allow_one_class=True)

    def fit_and_predict(data: Dataset, pair: tuple[int, Draw]) -> NDArray[Any]:
        model, draw = pair
        assert draw.held_out is not None
        member = learners[model](data, draw)
        return predict_member(member, take_rows(data.X, draw.held_out), methods[model], classes)

    pairs = EveryPair(len(learners), plan)
    outputs = run(fit_and_predict, data, pairs, n_jobs=n_jobs, verbose=verbose, unit="fit")
    return [outputs[start : start + len(plan)] for start in range(0, len(pairs), len(plan))]


def average_by_row(
    outputs: Sequence[NDArray[Any]], plan: Plan[Draw], n_rows: int
) -> NDArray[np.float64]:
    """Each row's mean over the draws that held it out, and NaN where none did."""
    sums = np.zeros((n_rows, *outputs[0].shape[1:]))
    counts = np.zeros(n_rows)
    for fold, output in enumerate(outputs):
        rows = np.asarray(plan[fold].held_out)
        np.add.at(sums, rows, output.astype(np.float64, copy=False))
        np.add.at(counts, rows, 1.0)
    counts[counts == 0] = np.nan
    return np.asarray((sums.T / counts).T)


def most_common_by_row(
    outputs: Sequence[NDArray[Any]], plan: Plan[Draw], n_rows: int, classes: NDArray[Any]
) -> NDArray[np.intp]:
    """The position of the class that most draws predict for each row; -1 where none held it out.

    A tie goes to the first class. Only the votes that were cast are stored.
    """
    winners = np.full((n_rows, *outputs[0].shape[1:]), -1)
    cells = np.arange(winners.size).reshape(winners.shape)
    votes = [
        cells[np.asarray(plan[fold].held_out)] * len(classes) + np.searchsorted(classes, output)
        for fold, output in enumerate(outputs)
    ]
    distinct, counts = np.unique(np.concatenate(votes), return_counts=True)
    cell, code = np.divmod(distinct, len(classes))
    ranked = np.lexsort((-counts, cell))  # Stable, so classes stay in order within a count.
    best = ranked[np.diff(cell[ranked], prepend=-1) > 0]
    winners.flat[cell[best]] = code[best]
    return winners
