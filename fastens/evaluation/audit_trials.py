"""The six ways in which `audit` holds rows out, each giving folds and their scores."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

from fastens._checks.seeds import child_seed
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens._engine.sharing import SharedWork
from fastens.bagging.base import BaseBagging
from fastens.evaluation.answers import without_features
from fastens.evaluation.audit_report import Bags
from fastens.evaluation.baseline import fit_baseline, stand_in_rescorer
from fastens.evaluation.folds import scored_rows
from fastens.evaluation.members import is_bagger, last_step, member_correlation
from fastens.evaluation.metrics import Metric
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import Scorer
from fastens.evaluation.uncertainty import FoldScore
from fastens.learners.any_learner import AnyLearner, fit_member
from fastens.learners.small_fits import threads_for
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.purged import PurgedKFold
from fastens.resampling.rotation import NothingToDraw, Rotation
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans

NOT_A_BAGGER = "not a bagging ensemble"
ALL_PURGED = "the purge leaves a member nothing to train on"


@dataclass(frozen=True)
class Tested:
    """How a fold's model and its baseline scored."""

    score: FoldScore
    baseline: float
    correlation: float = np.nan  # Between the model's members.
    bags: Bags | None = None


@dataclass(frozen=True)
class Examiner:
    """Scores a model on a fold. It goes to the workers, so it holds no X."""

    estimator: Any
    scorer: Scorer
    blocks: NDArray[np.uint8]  # Of each row, for standard errors.
    weighted: bool

    def __call__(self, model: Any, data: Dataset, fold: Draw, inspect: bool = False) -> Tested:
        test = scored_rows(data, fold.held_out, self.weighted)
        if isinstance(model, Recording):
            rescore = stand_in_rescorer(self.scorer, model, test)
        else:
            rescore = self.scorer.rescorer(model, test)
        baseline = fit_baseline(self.estimator, data, fold.rows)
        return Tested(
            FoldScore.of(rescore, self.blocks[fold.held_out]),
            stand_in_rescorer(self.scorer, baseline, test)(),
            member_correlation(model, test.X) if inspect and is_bagger(model) else np.nan,
            Bags.of(last_step(model)[1]) if inspect else None,
        )


@dataclass
class Trials:
    """Fits one estimator in every way that applies, and notes why the others don't."""

    estimator: Any
    data: Dataset
    spans: Spans
    classes: NDArray[Any] | None
    embargo: Any
    seed: int
    examine: Examiner
    n_jobs: int | None
    verbose: int
    tested: dict[str, list[Tested]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    whole_bags: Bags | None = None  # Of the fit on all rows with spans, if there is one.

    def run(self, n_folds: int) -> None:
        """Fill `tested` and `notes`."""
        splitters = {
            "purged_kfold": PurgedKFold(n_folds, self.embargo),
            "shuffled_kfold": KFold(n_folds, shuffle=True, random_state=self.seed % 2**32),
            "unshuffled_kfold": (KFold if self.classes is None else StratifiedKFold)(n_folds),
        }
        plans = {name: self._plan(splitter) for name, splitter in splitters.items()}
        if forward := _walk_forward(self.spans, n_folds):
            plans["walk_forward"] = self._plan(forward)
        else:
            self.notes["walk_forward"] = "no label ends before a later fold starts"
        self._test_folds(self.estimator, plans)
        if not is_bagger(self.estimator):
            self.notes |= dict.fromkeys(["naive_oob", "purged_oob"], NOT_A_BAGGER)
            return
        with SharedWork(len(self.data)).used():  # Both fits bin the same rows.
            self._naive_out_of_bag()
            if isinstance(self.estimator, BaseBagging):
                self._own_purged_out_of_bag()
            else:
                self._refitted_purged_out_of_bag()

    def bags(self) -> Bags | None:
        by_fold = [fold.bags for fold in self.tested["purged_kfold"] if fold.bags is not None]
        by_fold.sort(key=lambda bags: bags.size)
        return self.whole_bags or (by_fold[len(by_fold) // 2] if by_fold else None)

    def _plan(self, cv: Any) -> list[Draw]:
        return list(fold_plan(cv, self.data.y, self.data.y, spans=self.spans))

    def _test_folds(self, estimator: Any, plans: dict[str, list[Draw]]) -> None:
        """Fits every plan's folds in one run."""
        learner = AnyLearner(estimator, allow_one_class=True)
        examine = self.examine  # `self` holds the data.

        def fit_and_score(data: Dataset, item: tuple[str, Draw]) -> Tested:
            name, fold = item
            return examine(learner(data, fold), data, fold, inspect=name == "purged_kfold")

        items = [(name, fold) for name, plan in plans.items() for fold in plan]
        n_jobs = threads_for([estimator], self.data.X, self.n_jobs)
        results = run(
            fit_and_score, self.data, items, n_jobs=n_jobs, verbose=self.verbose, unit="fit"
        )
        for (name, _), tested in zip(items, results, strict=True):
            self.tested.setdefault(name, []).append(tested)

    def _naive_out_of_bag(self) -> None:
        """As a library that knows no spans would score it: uniform bags, full under "auto"."""
        _, ensemble = last_step(self.estimator)
        if not ensemble.bootstrap:
            self.notes["naive_oob"] = "needs bootstrap=True"
            return
        settings = {}
        if isinstance(ensemble, BaseBagging):
            settings = {"sampler": "uniform", "embargo": 0}
            if ensemble.max_samples == "uniqueness":
                settings["max_samples"] = self.spans.uniqueness().mean()
        ensemble = self._fit_with_out_of_bag(replace(self.data, spans=None), **settings)
        # scikit-learn's forests write zeros, not NaN, for a row that is in every bag.
        rows = always_drawn = np.arange(len(self.data))
        for bag in ensemble.estimators_samples_:
            always_drawn = always_drawn[np.isin(always_drawn, bag)]
        if len(always_drawn) == len(rows):
            self.notes["naive_oob"] = "every row is in every bag"
        else:
            self._record("naive_oob", ensemble, [(rows, np.delete(rows, always_drawn))])

    def _own_purged_out_of_bag(self) -> None:
        try:
            ensemble = self._fit_with_out_of_bag(self.data, embargo=self.embargo)
        except NothingToDraw:
            self.notes["purged_oob"] = ALL_PURGED
        else:
            self.whole_bags = Bags.of(ensemble)
            self._record("purged_oob", ensemble, ensemble.out_of_bag_folds())

    def _refitted_purged_out_of_bag(self) -> None:
        """Each turn of the rotation as a fit of its own, with that turn's share of the members.

        A Pipeline's earlier steps are refitted too, or they would have seen the held-out labels.
        """
        folds = Rotation(self.spans, self.embargo, self.seed).folds()
        if not all(len(train) for train, _ in folds):
            self.notes["purged_oob"] = ALL_PURGED
            return
        n_members = math.ceil(last_step(self.estimator)[1].n_estimators / len(folds))
        share = self._with_settings(n_estimators=n_members, oob_score=False)
        # Seeds of their own, or every turn would repeat the same few members' columns.
        plan = [
            Draw(train, held_out=test, seed=child_seed(self.seed, turn))
            for turn, (train, test) in enumerate(folds)
        ]
        self._test_folds(share, {"purged_oob": plan})

    def _with_settings(self, **settings: Any) -> Any:
        prefix, _ = last_step(self.estimator)
        return clone(self.estimator).set_params(**{prefix + k: v for k, v in settings.items()})

    def _fit_with_out_of_bag(self, data: Dataset, **settings: Any) -> Any:
        """The fitted ensemble, without any steps before it."""
        threads = {} if self.n_jobs is None else {"n_jobs": self.n_jobs}
        estimator = self._with_settings(oob_score=True, **settings, **threads)
        if isinstance(estimator, BaseBagging):  # It spreads its own members over the cluster.
            return estimator.fit(data.X, data.y, data.weights, data.spans)
        [model] = run(
            partial(fit_member, estimator), data, [Draw(np.arange(len(data)))], unit="fit"
        )
        return last_step(model)[1]

    def _record(self, name: str, ensemble: Any, folds: list[tuple[Any, Any]]) -> None:
        regresses = self.classes is None
        means = ensemble.oob_prediction_ if regresses else ensemble.oob_decision_function_
        examine, classes = self.examine, self.classes

        def score(data: Dataset, fold: Draw) -> Tested:
            return examine(Recording.of_ballots(means[fold.held_out], classes), data, fold)

        data = without_features(self.data) if isinstance(examine.scorer, Metric) else self.data
        plan = [Draw(train, held_out=test) for train, test in folds]
        self.tested[name] = run(score, data, plan, n_jobs=self.n_jobs, unit="fold")


def _walk_forward(spans: Spans, n_folds: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Tests each block of time but the first, after training on the labels finished by then."""
    blocks = time_blocks(spans, min(n_folds + 1, len(np.unique(spans.first))))
    folds = []
    for block in range(1, blocks.max() + 1):
        test = np.flatnonzero(blocks == block)
        train = np.flatnonzero((blocks < block) & ~spans.overlaps(test))
        if len(train):
            folds.append((train, test))
    return folds
