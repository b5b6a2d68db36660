"""Cross-validated scores and predictions, purged whenever spans are given."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.scalars import check_choice
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels
from fastens._engine.runner import run
from fastens.evaluation.baseline import baseline_for
from fastens.evaluation.metrics import method_scored
from fastens.evaluation.scoring import make_scorers, score
from fastens.learners.members import Trainer
from fastens.learners.out_of_fold import average_by_row, fold_predictions
from fastens.learners.small_fits import threads_for
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.splitter import spans_and_groups

METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    spans: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: Any = None,
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Score an estimator on each fold, beside a baseline fitted on the same rows.

    Parameters
    ----------
    estimator : estimator
        It is cloned for each fold. Weights and spans reach it if it takes them.
    X, y : array-like
        Features and targets.
    cv : int, splitter or iterable of (train, test) positions
        A number means `PurgedKFold` with spans, and scikit-learn's default folds without.
    spans : Spans or t1 Series, optional
        When each row's label starts and ends.
    sample_weight : array-like, optional
        Weights for both fitting and scoring. A fold whose test rows all weigh zero is left out.
    groups : array-like, optional
        Passed to the splitter.
    scoring : str, callable, list or dict, optional
        As in scikit-learn. The default is the estimator's `score`.
    return_train_score, return_estimator, return_indices : bool
        Add `train_score`, `estimator` or `indices` to the result.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int
        Show a progress bar.

    Returns
    -------
    dict
        One value a fold under `test_score`, `baseline_score`, `fit_time` and `score_time`.
        The baseline predicts the training rows' class frequencies or mean; its score is NaN
        for a scorer that needs more than predictions. With several metrics, their names
        replace `score` in the keys.
    """
    data, plan = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    plan = without_weightless_tests(plan, data.weights)
    scorers = make_scorers(estimator, scoring)
    # scikit-learn's scorers fail obscurely on a constant model, so let the learner object first.
    train_model = Trainer(estimator, allow_one_class=all(map(method_scored, scorers.values())))
    train_baseline = Trainer(baseline_for(estimator))

    def scores(prefix: str, model: Any, rows: Dataset, scored: Any = score) -> dict[str, Any]:
        return {f"{prefix}_{name}": scored(each, model, rows) for name, each in scorers.items()}

    def fit_and_score(data: Dataset, fold: Draw) -> dict[str, Any]:
        assert fold.held_out is not None
        started = time.perf_counter()
        model = train_model(data, fold)
        fitted = time.perf_counter()
        test = data.take(fold.held_out)
        row = scores("test", model, test)
        row |= {"fit_time": fitted - started, "score_time": time.perf_counter() - fitted}
        baseline = train_baseline(Dataset(np.empty((len(data), 0)), data.y, data.weights), fold)
        row |= scores("baseline", baseline, test, _baseline_score)
        if return_train_score:
            row |= scores("train", model, data.take(fold.rows))
        return row | ({"estimator": model} if return_estimator else {})

    n_jobs = threads_for([estimator], data.X, n_jobs)
    rows = run(fit_and_score, data, plan, n_jobs=n_jobs, verbose=verbose, unit="fold")
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    result: dict[str, Any] = {
        key: values if key == "estimator" else np.array(values) for key, values in columns.items()
    }
    if return_indices:
        result["indices"] = {"train": [f.rows for f in plan], "test": [f.held_out for f in plan]}
    return result


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    spans: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    method: str = "predict",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> NDArray[Any]:
    """Each row's prediction from the folds that did not train on it.

    Parameters
    ----------
    estimator, X, y, cv, spans, sample_weight, groups, n_jobs, verbose
        As in `cross_validate`.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        What to call. Columns follow the sorted classes of y.

    Returns
    -------
    ndarray
        In the order of X's rows. A row tested several times gets the mean, or the most common
        class. A row never tested is NaN, which makes class labels floats or objects.
    """
    check_choice("method", method, METHODS)
    data, plan = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    labelled = is_classifier(estimator)
    classes = encode_labels(data.y.ravel())[0] if labelled else None
    n_jobs = threads_for([estimator], data.X, n_jobs)
    [outputs] = fold_predictions(
        [estimator], [method], data, plan, classes=classes, n_jobs=n_jobs, verbose=verbose
    )
    if classes is None or method != "predict":
        return average_by_row(outputs, plan, len(data))
    shares = average_by_row([output[..., None] == classes for output in outputs], plan, len(data))
    labels = classes[shares.argmax(axis=-1)]
    untested = np.isnan(shares[..., 0])
    if untested.any():
        exact_as_float = classes.dtype.kind in "iuf" and np.abs(classes).max() < 2**53
        labels = labels.astype(float if exact_as_float else object)
        labels[untested] = np.nan
    return np.asarray(labels)


def data_and_folds(
    estimator: Any, X: Any, y: Any, cv: Any, spans: Any, sample_weight: Any, groups: Any
) -> tuple[Dataset, list[Draw]]:
    """The checked inputs and their folds. Spans may come as `groups`, as in scikit-learn."""
    spans, groups = spans_and_groups(cv, spans, groups)
    data = make_dataset(X, y, sample_weight, spans)
    classifier = is_classifier(estimator)
    plan = fold_plan(cv, data.X, data.y, spans=data.spans, groups=groups, classifier=classifier)
    return data, plan


def without_weightless_tests(folds: list[Draw], weights: NDArray[np.float64] | None) -> list[Draw]:
    """The folds with only their test rows of positive weight, if they have any."""
    if weights is None:
        return folds
    tests = [np.compress(weights[fold.held_out] > 0, np.asarray(fold.held_out)) for fold in folds]
    kept = [replace(f, held_out=test) for f, test in zip(folds, tests, strict=True) if len(test)]
    if not kept:
        raise ValueError("sample_weight is zero for every row that cv tests")
    return kept


def _baseline_score(scorer: Any, baseline: Any, test: Dataset) -> float:
    try:
        return score(scorer, baseline, test)
    except (AttributeError, TypeError):  # The scorer reads parts of the real model.
        return np.nan
