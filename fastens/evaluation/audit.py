"""Scores one estimator in six ways, to show how much overlapping labels inflate its score."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.scalars import check_int
from fastens._checks.seeds import root_seed
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.shipping import shipped_once
from fastens.evaluation.audit_report import TITLES, Audit
from fastens.evaluation.audit_trials import NOT_A_BAGGER, Tested, Trials
from fastens.evaluation.baseline import baseline_for
from fastens.evaluation.members import is_bagger, last_step
from fastens.evaluation.metrics import accuracy
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import named_scorer, score
from fastens.evaluation.seeding import with_seeds
from fastens.evaluation.uncertainty import independent_blocks, jackknife_error
from fastens.learners.members import Trainer
from fastens.resampling.plan import Draw
from fastens.theory import bagging_variance

MOST_BLOCKS = 30  # Each costs a call of the metric a fold.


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
        Copies are fitted 4 * cv times, and a few times more for a bagging ensemble or a
        forest, which may end a Pipeline.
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
    embargo = getattr(last_step(estimator)[1], "embargo", 0) if embargo is None else embargo
    classifier = is_classifier(estimator)
    metric, scorer = named_scorer(scoring, classifier)
    data = make_dataset(X, y, sample_weight, spans)
    data = replace(data, y=shape_targets(data.y) if classifier else regression_targets(data.y))
    if data.weights is not None and not data.weights.all():
        data = data.take(np.flatnonzero(data.weights))
    assert data.spans is not None
    classes = encode_labels(data.y)[0] if classifier else None

    trials = Trials(
        estimator, data, data.spans, classes, embargo, seed, scorer is not accuracy, n_jobs, verbose
    )
    trials.run(n_folds)

    notes, blocks = trials.notes, independent_blocks(data.spans, MOST_BLOCKS)
    scores, errors, baselines = (dict.fromkeys(TITLES, np.nan) for _ in range(3))
    for name, folds in trials.tested.items():
        scores[name], errors[name] = _score_and_error(scorer, folds, data, blocks)
        baselines[name] = _baseline_score(scorer, folds, data, baseline_for(estimator))
        if np.isnan(scores[name]):
            notes[name] = "the metric is undefined on a fold"
    uniqueness = float(data.spans.uniqueness().mean())
    spread = _member_spread(estimator, trials.tested["purged_kfold"], notes)
    return Audit(metric, scores, errors, baselines, notes, len(data), uniqueness, *spread)


def _score_and_error(
    scorer: Any, folds: list[Tested], data: Dataset, blocks: NDArray[np.intp]
) -> tuple[float, float]:
    """The mean of the folds' scores, and its standard error."""
    tests, recordings = [fold.test for fold in folds], [fold.recording for fold in folds]
    if scorer is accuracy:  # Text labels are slow to compare again for every block.
        hits = (fold.recording.outputs["predict"].ravel() == data.y[fold.test] for fold in folds)
        recordings = [Recording({"predict": right}, None) for right in hits]
        data = replace(data, y=np.ones(len(data), bool))

    def rescore(fold: int, kept: Any) -> float:
        return _score(scorer, recordings[fold].take(kept), data, tests[fold][kept])

    scores = [rescore(fold, slice(None)) for fold in range(len(folds))]
    error = jackknife_error(scores, [blocks[test] for test in tests], rescore)
    return float(np.mean(scores)), error


def _baseline_score(scorer: Any, folds: list[Tested], data: Dataset, baseline: Any) -> float:
    featureless = Dataset(np.empty((len(data), 0)), data.y, data.weights)
    trainer, scores = Trainer(baseline), []
    for fold in folds:
        model, X = trainer(featureless, Draw(fold.train)), featureless.X[fold.test]
        recording = Recording.of_model(model, X, fold.recording.classes_, with_confidence=True)
        scores.append(_score(scorer, recording, data, fold.test))
    return float(np.mean(scores))


def _score(scorer: Any, recording: Recording, data: Dataset, rows: NDArray[np.intp]) -> float:
    answers = Dataset(None, data.y[rows], None if data.weights is None else data.weights[rows])
    try:
        return score(scorer, recording, answers)
    except AttributeError as error:
        offered = " and ".join(recording.outputs)
        raise TypeError(f"scoring may use only the estimator's {offered}: {error}") from error


def _member_spread(
    estimator: Any, folds: list[Tested], notes: dict[str, str]
) -> tuple[float, float]:
    """The members' correlation, and the share of variance that more members would remove."""
    correlations = [one.correlation for one in folds if not np.isnan(one.correlation)]
    if not correlations:
        reason = "needs two members whose predictions vary"
        notes["member_correlation"] = reason if is_bagger(estimator) else NOT_A_BAGGER
        return np.nan, np.nan
    correlation = float(np.mean(correlations))
    floor = max(correlation, 0.0)
    n_members = last_step(estimator)[1].n_estimators
    return correlation, float(1 - floor / bagging_variance(n_members, floor))
