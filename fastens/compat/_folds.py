"""Purged folds bound to one `t1`, with embargoes counted in rows, and scores over folds."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import log_loss

from fastens._checks.rows import check_weights
from fastens._checks.scalars import check_real
from fastens._data.dataset import Dataset, take_rows
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels
from fastens._engine.runner import run
from fastens.learners.members import Trainer, predict_member
from fastens.learners.small_fits import threads_for
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.purged import PurgedKFold, check_training_rows
from fastens.spans import Spans

Rows = NDArray[np.intp]
# (spans, test rows, the embargo's length in rows) -> the last bar on which no label may start.
EmbargoRule = Callable[[Spans, Rows, int], int]


def check_t1(name: str, t1: Any) -> pd.Series:
    if not isinstance(t1, pd.Series):
        raise ValueError(f"{name} must be a pandas Series of ends indexed by starts")
    return t1


def check_same_index(X: Any, t1: pd.Series) -> None:
    if isinstance(X, pd.DataFrame | pd.Series) and not X.index.equals(t1.index):
        raise ValueError("the data and the labels' times must have the same index")


def embargo_rows(fraction: Any, n_rows: int) -> int:
    return int(n_rows * check_real("the embargo", fraction, 0, 1))


def purged_folds(
    X: Any, t1: pd.Series, n_splits: int, fraction: Any, rule: EmbargoRule
) -> Iterator[tuple[Rows, Rows]]:
    """fastens' purged folds, less the later rows that a library's embargo `rule` bars."""
    spans, n_embargoed = Spans.from_t1(t1), embargo_rows(fraction, len(t1))
    for number, (train, test) in enumerate(PurgedKFold(n_splits).split(X, spans=spans)):
        if n_embargoed:
            starts = spans.first[train]
            train = train[
                (starts < spans.first[test[0]]) | (starts > rule(spans, test, n_embargoed))
            ]
            check_training_rows(train, test, number)
        yield train, test


def nth_start_from(starts: NDArray[np.int64], bars: Any, n: int) -> Any:
    """The start `n` rows past the first at or after each of `bars`, or the last of all."""
    starts = np.sort(starts)
    return starts[np.minimum(np.searchsorted(starts, bars) + n, len(starts) - 1)]


def fold_scores(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any,
    fit_weights: Any,
    score_weights: Any,
    metric: Any,
    on_probabilities: bool | None = None,
) -> NDArray[np.float64]:
    """`metric` on each fold. `log_loss` is negated and, by default, alone gets probabilities."""
    data = make_dataset(X, y, fit_weights)
    score_weights = check_weights(score_weights, len(data), "the score weights")
    on_probabilities = metric is log_loss if on_probabilities is None else on_probabilities
    classes = encode_labels(data.y.ravel())[0] if on_probabilities else None
    train, method = Trainer(estimator), "predict_proba" if on_probabilities else "predict"

    def fit_and_score(data: Dataset, fold: Draw) -> float:
        test: Any = fold.held_out
        model, X, y = train(data, fold), take_rows(data.X, test), data.y[test]
        weights = {} if score_weights is None else {"sample_weight": score_weights[test]}
        predicted = predict_member(model, X, method, classes)
        if metric is log_loss:
            return -float(log_loss(y, predicted, labels=classes, **weights))
        if predicted.shape[1:] == (2,) and on_probabilities:
            predicted = predicted[:, 1]  # As scikit-learn's binary metrics take them.
        return float(metric(y, predicted, **weights))

    plan = fold_plan(cv, data.X, data.y, classifier=is_classifier(estimator))
    n_jobs = threads_for([estimator], data.X, None)
    return np.array(run(fit_and_score, data, plan, n_jobs=n_jobs, unit="fold"))
