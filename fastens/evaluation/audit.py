"""Scores one estimator in six ways, to show how much overlapping labels inflate its score."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastens._checks.scalars import check_bool, check_int
from fastens._checks.seeds import root_seed
from fastens._data.door import make_dataset
from fastens._data.targets import regression_targets, shape_targets
from fastens._engine.shipping import shipped_once
from fastens.evaluation.audit_report import TITLES, Audit
from fastens.evaluation.audit_trials import NOT_A_BAGGER, Examiner, Tested, Trials
from fastens.evaluation.members import is_bagger, last_step
from fastens.evaluation.scoring import classes_of, one_scorer
from fastens.evaluation.seeding import with_seeds
from fastens.evaluation.uncertainty import MOST_BLOCKS, Estimate, independent_blocks
from fastens.theory import bagging_variance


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
    weighted_scores: bool = True,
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
        One metric, as in `cross_validate`; by default accuracy or R². For the out-of-bag scores
        a scorer gets recorded predictions in place of the model.
    sample_weight : array-like, optional
        Weights for both fitting and scoring. Rows of weight zero are left out.
    weighted_scores : bool, default=True
        False keeps `sample_weight` for the fits alone.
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

    Examples
    --------
    >>> from fastens import RandomForestClassifier
    >>> from fastens.datasets import load_ecb_panel
    >>> panel, rows = load_ecb_panel(), slice(3000)
    >>> forest = RandomForestClassifier(10, max_samples=1.0, random_state=0)
    >>> scores = audit(forest, panel.X[rows], panel.y[rows], spans=panel.spans[rows]).scores
    >>> scores["shuffled_kfold"] > scores["purged_kfold"] + 0.1
    True
    """
    n_folds = check_int("cv", cv, 2)
    if spans is None:
        raise ValueError("audit needs spans: when each row's label starts and ends")
    seed = root_seed(random_state)
    estimator = with_seeds(estimator, seed)
    embargo = getattr(last_step(estimator)[1], "embargo", 0) if embargo is None else embargo
    classifier = is_classifier(estimator)
    data = make_dataset(X, y, sample_weight, spans)
    data = replace(data, y=shape_targets(data.y) if classifier else regression_targets(data.y))
    if data.weights is not None and not data.weights.all():
        data = data.take(np.flatnonzero(data.weights))
    assert data.spans is not None
    classes = classes_of(estimator, data)
    scorer = one_scorer(scoring, data, classes)
    blocks = independent_blocks(data.spans, MOST_BLOCKS).astype(np.uint8)
    examiner = Examiner(estimator, scorer, blocks, check_bool("weighted_scores", weighted_scores))
    trials = Trials(estimator, data, data.spans, classes, embargo, seed, examiner, n_jobs, verbose)
    trials.run(n_folds)

    notes = trials.notes
    scores, errors, baselines = (dict.fromkeys(TITLES, np.nan) for _ in range(3))
    for name, folds in trials.tested.items():
        defined = [fold for fold in folds if not np.isnan(fold.score.score)]
        if len(defined) < len(folds):
            notes[name] = f"the metric has a value on {len(defined)} of {len(folds)} folds"
        if defined:
            estimate = Estimate.of_folds([fold.score for fold in defined])
            scores[name], errors[name] = estimate.value, estimate.std_error
            baselines[name] = float(np.mean([fold.baseline for fold in defined]))
    uniqueness = float(data.spans.uniqueness().mean())
    spread = _member_spread(estimator, trials.tested["purged_kfold"], notes)
    overlap = len(data), uniqueness
    return Audit(scorer.name, scores, errors, baselines, notes, *overlap, *spread, trials.bags())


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
