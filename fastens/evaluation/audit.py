"""Scores one estimator in six ways, to show how much overlapping labels inflate its score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

from fastens._checks.scalars import check_int
from fastens._checks.seeds import root_seed
from fastens._engine.dataset import Dataset, take_rows
from fastens._engine.members import Trainer, fit_member
from fastens._engine.runner import run
from fastens._engine.scoring import baseline_for, score
from fastens._engine.shipping import shipped_once
from fastens._engine.validation import (
    encode_labels,
    make_dataset,
    regression_targets,
    shape_targets,
)
from fastens.ensemble.base_bagging import BaseBagging
from fastens.evaluation.audit_report import TITLES, Audit
from fastens.evaluation.members import is_bagger, member_correlation
from fastens.evaluation.recording import Recording, accuracy, named_scorer
from fastens.evaluation.seeding import with_seeds
from fastens.evaluation.uncertainty import independent_blocks, jackknife_error
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.purged import PurgedKFold
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans
from fastens.theory import bagging_variance

MOST_BLOCKS = 30  # Each costs a call of the metric a fold.
NOT_A_BAGGER = "not a bagging ensemble"


class _NotApplicable(Exception):
    """A method does not suit this estimator or these labels."""


@dataclass(frozen=True)
class _Tested:
    """A fold and what its model said of the held-out rows."""

    fold: Draw
    recording: Recording
    correlation: float = np.nan


@shipped_once()
def audit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    spans: Any,
    cv: int = 5,
    embargo: Any = None,
    scoring: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Audit:
    """Score an estimator in three ways that ignore overlapping labels and three that don't.

    Parameters
    ----------
    estimator : classifier or regressor
        Copies are fitted 4 * cv times, and twice more for a bagging ensemble or a forest.
    X, y : array-like
        Features and one column of targets.
    spans : Spans or t1 Series
        When each row's label starts and ends.
    cv : int, default=5
        Number of folds.
    embargo : int, float or timedelta, optional
        For the purged folds and the leak-free out-of-bag score. By default the estimator's
        own, or none.
    scoring : str or scorer, optional
        A scikit-learn metric of the predictions; by default accuracy or R². A scorer gets
        recorded predictions in place of the model, and None in place of X.
    sample_weight : array-like, optional
        Weights for both fitting and scoring.
    random_state : int, RandomState or Generator, optional
        Seeds the shuffle, and the estimator if it has no seed.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int
        Show a progress bar.

    Returns
    -------
    Audit
        Print it for a table. In `scores`, a method that does not apply is NaN, and `notes`
        says why.
    """
    n_folds = check_int("cv", cv, 2)
    if spans is None:
        raise ValueError("audit needs spans: when each row's label starts and ends")
    seed = root_seed(random_state)
    estimator = with_seeds(estimator, seed)
    embargo = getattr(estimator, "embargo", 0) if embargo is None else embargo
    classifier = is_classifier(estimator)
    metric, scorer = named_scorer(scoring, classifier)
    data = make_dataset(X, y, sample_weight, spans)
    data = replace(data, y=shape_targets(data.y) if classifier else regression_targets(data.y))
    if data.weights is not None and not data.weights.all():
        data = data.take(np.flatnonzero(data.weights))
    assert data.spans is not None
    classes = encode_labels(data.y)[0] if classifier else None

    def folds(splitter: Any) -> list[Draw]:
        return fold_plan(splitter, data.y, data.y, spans=data.spans)

    notes: dict[str, str] = {}
    plans = _applicable(
        notes,
        purged_kfold=partial(folds, PurgedKFold(n_folds, embargo)),
        shuffled_kfold=partial(folds, KFold(n_folds, shuffle=True, random_state=seed % 2**32)),
        unshuffled_kfold=partial(folds, (StratifiedKFold if classifier else KFold)(n_folds)),
        walk_forward=partial(_walk_forward, data.spans, n_folds),
    )
    tested = _test_folds(estimator, data, plans, classes, scorer is not accuracy, n_jobs, verbose)
    tested |= _applicable(
        notes,
        naive_oob=partial(_naive_out_of_bag, estimator, data, n_jobs),
        purged_oob=partial(_purged_out_of_bag, estimator, data, embargo, n_jobs),
    )
    figures = _figures(tested, data, baseline_for(estimator), scorer, notes)
    spread = _member_spread(estimator, tested["purged_kfold"], notes)
    return Audit(metric, *figures, notes, len(data), float(data.spans.uniqueness().mean()), *spread)


def _applicable(notes: dict[str, str], **methods: Callable[[], Any]) -> dict[str, Any]:
    """The result of each method that applies. The others' reasons go into `notes`."""
    results = {}
    for name, method in methods.items():
        try:
            results[name] = method()
        except _NotApplicable as reason:
            notes[name] = str(reason)
    return results


def _walk_forward(spans: Spans, n_folds: int) -> list[Draw]:
    """Tests each block of time but the first, after training on the labels finished by then."""
    blocks = time_blocks(spans, min(n_folds + 1, len(np.unique(spans.first))))
    plan = []
    for block in range(1, blocks.max() + 1):
        test = np.flatnonzero(blocks == block)
        train = np.flatnonzero((blocks < block) & ~spans.overlaps(test))
        plan += [Draw(train, held_out=test)] if len(train) else []
    if not plan:
        raise _NotApplicable("no label ends before a later fold starts")
    return plan


def _test_folds(
    estimator: Any,
    data: Dataset,
    plans: dict[str, list[Draw]],
    classes: NDArray[Any] | None,
    with_confidence: bool,
    n_jobs: int | None,
    verbose: int,
) -> dict[str, list[_Tested]]:
    """Fits every plan's folds in one run."""
    trainer = Trainer(estimator, allow_one_class=True)

    def fit_and_record(data: Dataset, item: tuple[str, Draw]) -> tuple[Recording, float]:
        name, fold = item
        assert fold.held_out is not None
        model, X = trainer(data, fold), take_rows(data.X, fold.held_out)
        inspected = name == "purged_kfold" and is_bagger(model)
        correlation = member_correlation(model, X) if inspected else np.nan
        return Recording.of_model(model, X, classes, with_confidence), correlation

    items = [(name, fold) for name, plan in plans.items() for fold in plan]
    results = iter(run(fit_and_record, data, items, n_jobs=n_jobs, verbose=verbose, unit="fit"))
    return {name: [_Tested(fold, *next(results)) for fold in plan] for name, plan in plans.items()}


def _naive_out_of_bag(estimator: Any, data: Dataset, n_jobs: int | None) -> list[_Tested]:
    """As a library that knows no spans would score it: uniform bags of the same size."""
    if not is_bagger(estimator):
        raise _NotApplicable(NOT_A_BAGGER)
    if not estimator.bootstrap:
        raise _NotApplicable("needs bootstrap=True")
    assert data.spans is not None
    settings = {}
    if isinstance(estimator, BaseBagging):
        settings = {"sampler": "uniform", "embargo": 0}
        if estimator.max_samples == "uniqueness":
            settings["max_samples"] = data.spans.uniqueness().mean()
    model = _fit_with_out_of_bag(estimator, replace(data, spans=None), n_jobs, **settings)
    # scikit-learn's forests write zeros, not NaN, for a row that is in every bag.
    in_every_bag = np.ones(len(data), bool)
    for bag in model.estimators_samples_:
        in_every_bag &= np.bincount(bag, minlength=len(data)) > 0
    return _out_of_bag_folds(model, [(np.ones(len(data), bool), ~in_every_bag)])


def _purged_out_of_bag(
    estimator: Any, data: Dataset, embargo: Any, n_jobs: int | None
) -> list[_Tested]:
    """One fold for each set of blocks that some members held out together."""
    if not isinstance(estimator, BaseBagging):
        raise _NotApplicable("needs a fastens ensemble" if is_bagger(estimator) else NOT_A_BAGGER)
    model = _fit_with_out_of_bag(estimator, data, n_jobs, embargo=embargo)
    rotation = model._plans[0].rotation
    turns = range(min(rotation.n_turns, len(model)))
    return _out_of_bag_folds(model, [(rotation.drawable(t), rotation.held_out(t)) for t in turns])


def _fit_with_out_of_bag(estimator: Any, data: Dataset, n_jobs: int | None, **settings: Any) -> Any:
    settings |= {"oob_score": True} | ({} if n_jobs is None else {"n_jobs": n_jobs})
    estimator = clone(estimator).set_params(**settings)
    if isinstance(estimator, BaseBagging):  # It spreads its own members over the cluster.
        return estimator.fit(data.X, data.y, data.weights, data.spans)
    return run(partial(fit_member, estimator), data, [Draw(np.arange(len(data)))], unit="fit")[0]


def _out_of_bag_folds(model: Any, masks: list[tuple[Any, Any]]) -> list[_Tested]:
    classes = getattr(model, "classes_", None)
    means = model.oob_prediction_ if classes is None else model.oob_decision_function_
    if not all(test.any() for _, test in masks):
        raise _NotApplicable("every row is in every bag")
    return [
        _Tested(
            Draw(np.flatnonzero(train), held_out=np.flatnonzero(test)),
            Recording.of_ballots(means[test], classes),
        )
        for train, test in masks
    ]


def _figures(
    tested: dict[str, list[_Tested]],
    data: Dataset,
    baseline: Any,
    scorer: Any,
    notes: dict[str, str],
) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
    """Every method's score, standard error and baseline, each fold scored by itself."""
    assert data.spans is not None
    blocks = independent_blocks(data.spans, MOST_BLOCKS)
    answers = Dataset(np.empty((len(data), 0)), data.y, data.weights)
    train_baseline = Trainer(baseline)

    def score_on(recording: Recording, rows: Any) -> float:
        try:
            return score(scorer, recording, replace(answers.take(rows), X=None))
        except AttributeError as error:
            offered = " and ".join(recording.outputs)
            raise TypeError(f"scoring may use only the estimator's {offered}: {error}") from error

    def baseline_score(one: _Tested) -> float:
        model, X = train_baseline(answers, one.fold), answers.X[one.fold.held_out]
        recording = Recording.of_model(model, X, one.recording.classes_, True)
        return score_on(recording, one.fold.held_out)

    def summarise(folds: list[_Tested]) -> tuple[float, float, float]:
        tests = [np.asarray(one.fold.held_out) for one in folds]
        scores = [score_on(one.recording, one.fold.held_out) for one in folds]
        error = jackknife_error(
            scores,
            [blocks[rows] for rows in tests],
            lambda fold, kept: score_on(folds[fold].recording.take(kept), tests[fold][kept]),
        )
        return float(np.mean(scores)), error, float(np.mean(list(map(baseline_score, folds))))

    scores, errors, baselines = (dict.fromkeys(TITLES, np.nan) for _ in range(3))
    for name, folds in tested.items():
        scores[name], errors[name], baselines[name] = summarise(folds)
        if np.isnan(scores[name]):
            notes[name] = "the metric is undefined on a fold"
    return scores, errors, baselines


def _member_spread(
    estimator: Any, folds: list[_Tested], notes: dict[str, str]
) -> tuple[float, float]:
    """The members' correlation, and the share of variance that more members would remove."""
    correlations = [one.correlation for one in folds if not np.isnan(one.correlation)]
    if not correlations:
        reason = "needs two members whose predictions vary"
        notes["member_correlation"] = reason if is_bagger(estimator) else NOT_A_BAGGER
        return np.nan, np.nan
    correlation = float(np.mean(correlations))
    floor = max(correlation, 0.0)
    return correlation, float(1 - floor / bagging_variance(estimator.n_estimators, floor))
