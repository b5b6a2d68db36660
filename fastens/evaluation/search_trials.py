"""Fits and scores a search's candidates on its folds, keeping each failure to its candidate."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._data.dataset import Dataset
from fastens._data.partitions import Partitioned
from fastens._engine.cluster.connection import current_cluster
from fastens._engine.runner import run
from fastens._threads.pool import MAX_THREADS, thread_limit
from fastens.evaluation.baseline import fit_baseline, stand_in_rescorer
from fastens.evaluation.families import Family, families
from fastens.evaluation.folds import scored_rows
from fastens.evaluation.one_walk import predicted_together
from fastens.evaluation.scoring import Scorer, can_score_recordings
from fastens.evaluation.uncertainty import MOST_BLOCKS, FoldScore, independent_blocks
from fastens.learners.out_of_fold import EveryPair
from fastens.learners.small_fits import threads_for
from fastens.resampling.plan import Draw
from fastens.spans import Spans


@dataclass(frozen=True)
class Trial:
    """One candidate on one fold."""

    figures: dict[str, float] = field(default_factory=dict)  # Scores and times, by column.
    decisive: FoldScore | None = None  # By the deciding metric.
    error: Exception | None = None


@dataclass(frozen=True)
class Contest:
    """The candidates, and how they are scored."""

    candidates: list[Any]
    settings: list[dict[str, Any]]  # What each candidate changes in the search's estimator.
    scorers: dict[str, Scorer]
    decider: str
    blocks: NDArray[np.uint8]  # Of each row, for standard errors.
    weighted: bool
    on_train: bool

    def run(
        self, data: Dataset, folds: Sequence[Draw], n_jobs: int | None, verbose: int
    ) -> tuple[list[list[Trial]], list[FoldScore]]:
        """The trials by candidate and then by fold, and the baseline's score on each fold."""
        n_wanted = math.ceil(_threads_in_all(data, n_jobs) / len(folds))
        related = families(self.candidates, self.settings, data.spans is not None, n_wanted)

        def job(data: Dataset, item: tuple[int, Draw]) -> Any:
            number, fold = item
            if number == len(related):
                return self._baseline(data, fold)
            return self._try_family(related[number], data, fold)

        plan, n_jobs = (
            EveryPair(len(related) + 1, folds),
            threads_for(self.candidates, data.X, n_jobs),
        )
        results = run(job, data, plan, n_jobs=n_jobs, verbose=verbose, unit="fit")
        trials: list[list[Trial]] = [[] for _ in self.candidates]
        for of_family in results[: -len(folds)]:
            for candidate, trial in of_family.items():
                trials[candidate].append(trial)
        return trials, results[-len(folds) :]

    def _try_family(self, family: Family, data: Dataset, fold: Draw) -> dict[int, Trial]:
        test = scored_rows(data, fold.held_out, self.weighted)
        train = scored_rows(data, fold.rows, self.weighted) if self.on_train else None
        trials, blocks = {}, self.blocks[fold.held_out]
        predicts_ahead = train is None and all(map(can_score_recordings, self.scorers.values()))
        for models, fit_time in family.fit(data, fold):
            started, n_models = time.perf_counter(), len(models)
            if predicts_ahead:
                with suppress(Exception):  # Each candidate will then meet the error by itself.
                    models |= predicted_together(models, test)
            times = fit_time / n_models, (time.perf_counter() - started) / n_models
            for number in list(models):
                try:
                    trials[number] = self._score(models.pop(number), times, train, test, blocks)
                except CancelledError:
                    raise
                except Exception as error:
                    trials[number] = Trial(error=error.with_traceback(None))  # Frames hold data.
        return trials

    def _score(
        self,
        model: Any,
        times: tuple[float, float],
        train: Dataset | None,
        test: Dataset,
        blocks: NDArray[Any],
    ) -> Trial:
        """`times` are the model's shares of the fit, and of any prediction made ahead."""
        if isinstance(model, Exception):
            raise model
        started = time.perf_counter()
        decisive = FoldScore.of(self.scorers[self.decider].rescorer(model, test), blocks)
        figures = {
            f"test_{name}": decisive.score if name == self.decider else scorer.score(model, test)
            for name, scorer in self.scorers.items()
        }
        fit_time, ahead = times
        figures |= {"fit_time": fit_time, "score_time": ahead + time.perf_counter() - started}
        if train is not None:
            figures |= {
                f"train_{name}": one.score(model, train) for name, one in self.scorers.items()
            }
        return Trial(figures, decisive)

    def _baseline(self, data: Dataset, fold: Draw) -> FoldScore:
        model = fit_baseline(self.candidates[0], data, fold.rows)
        test = scored_rows(data, fold.held_out, self.weighted)
        rescore = stand_in_rescorer(self.scorers[self.decider], model, test)
        return FoldScore.of(rescore, self.blocks[fold.held_out])


def _threads_in_all(data: Dataset, n_jobs: int | None) -> int:
    cluster = current_cluster(for_collection=isinstance(data.X, Partitioned))
    if cluster is None:
        return thread_limit(n_jobs)
    return sum(cluster.client.nthreads().values()) or MAX_THREADS  # It may be about to grow.


def blocks_of_tested_rows(data: Dataset, folds: Sequence[Draw], groups: Any) -> NDArray[np.uint8]:
    """Nearly independent blocks: of time with spans, and else of whole groups or of neighbours."""
    tested = np.zeros(len(data), bool)
    for fold in folds:
        tested[fold.held_out] = True
    rows = np.flatnonzero(tested)
    if data.spans is not None:
        spans = data.spans[rows]
    else:
        order = (
            rows
            if groups is None
            else pd.factorize(np.asarray(groups)[rows], use_na_sentinel=False)[0]
        )
        spans = Spans(order, order)
    blocks = np.zeros(len(data), np.uint8)
    blocks[rows] = independent_blocks(spans, MOST_BLOCKS)
    return blocks
