"""Cross-validated scores and predictions, purged whenever spans are given."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_TABLE_CELLS
from fastens._checks.scalars import check_bool, check_choice, check_int
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels
from fastens._engine.runner import run
from fastens.evaluation.baseline import fit_baseline, stand_in_rescorer
from fastens.evaluation.folds import data_and_folds, scored_folds, scored_rows
from fastens.evaluation.scoring import make_scorers
from fastens.learners.any_learner import AnyLearner
from fastens.learners.out_of_fold import average_by_row, fold_predictions, most_common_by_row
from fastens.learners.small_fits import threads_for
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.purged import CombinatorialPurgedKFold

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
    weighted_scores: bool = True,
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
        Passed to the splitter. Spans may also come under this name, as in scikit-learn.
    scoring : str, callable, list or dict, optional
        As in scikit-learn, or "rank_ic": the mean over dates of Spearman's correlation within a
        date. The default is the estimator's `score`. A scorer gets X and y with their names and
        index, and the weights if it takes `sample_weight`.
    weighted_scores : bool, default=True
        False keeps `sample_weight` for the fits alone.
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

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> X, y, spans = panel.X, panel.returns, panel.spans
    >>> result = cross_validate(Ridge(), X, y, spans=spans, scoring="rank_ic")
    >>> result["test_score"].shape, result["baseline_score"]
    ((5,), array([0., 0., 0., 0., 0.]))
    """
    data, plan = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    weighted = check_bool("weighted_scores", weighted_scores)
    plan = scored_folds(plan, data.weights if weighted else None)
    scorers = make_scorers(estimator, scoring, data)
    learner = AnyLearner(estimator, allow_one_class=True)

    def scores(prefix: str, model: Any, rows: Dataset) -> dict[str, Any]:
        return {f"{prefix}_{name}": scorer.score(model, rows) for name, scorer in scorers.items()}

    def fit_and_score(data: Dataset, fold: Draw) -> dict[str, Any]:
        started = time.perf_counter()
        model = learner(data, fold)
        fitted = time.perf_counter()
        test = scored_rows(data, fold.held_out, weighted)
        row = scores("test", model, test)
        row |= {"fit_time": fitted - started, "score_time": time.perf_counter() - fitted}
        baseline = fit_baseline(estimator, data, fold.rows)
        for name, scorer in scorers.items():
            row[f"baseline_{name}"] = stand_in_rescorer(scorer, baseline, test)()
        if return_train_score:
            row |= scores("train", model, scored_rows(data, fold.rows, weighted))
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
    estimator : estimator
        It is cloned for each fold. Weights and spans reach it if it takes them.
    X, y : array-like
        Features and targets.
    cv : int, splitter or iterable of (train, test) positions
        A number means `PurgedKFold` with spans, and scikit-learn's default folds without.
    spans : Spans or t1 Series, optional
        When each row's label starts and ends.
    sample_weight : array-like, optional
        Weights for fitting.
    groups : array-like, optional
        Passed to the splitter. Spans may also come under this name, as in scikit-learn.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        What to call. Columns follow the sorted classes of y.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    ndarray
        In the order of X's rows. A row tested several times gets the mean, or the most common
        class. A row never tested is NaN, which makes class labels floats or objects.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from fastens import Spans
    >>> spans = Spans(range(6), range(1, 7))
    >>> cross_val_predict(DummyRegressor(), [[0]] * 6, range(6), cv=2, spans=spans)
    array([4.5, 4.5, 4.5, 0.5, 0.5, 0.5])
    """
    check_choice("method", method, METHODS)
    data, plan = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    classes, outputs = _outputs_by_fold(estimator, method, data, plan, n_jobs, verbose)
    if classes is None or method != "predict":
        return average_by_row(outputs, plan, len(data))
    winners = most_common_by_row(outputs, plan, len(data), classes)
    labels, untested = classes[winners], winners < 0
    if untested.any():
        exact_as_float = classes.dtype.kind in "iuf" and np.abs(classes).max() < 2**53
        labels = labels.astype(float if exact_as_float else object)
        labels[untested] = np.nan
    return np.asarray(labels)


def cross_val_paths(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    spans: Any,
    cv: CombinatorialPurgedKFold | None = None,
    sample_weight: Any = None,
    method: str = "predict",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> NDArray[Any]:
    """Several complete backtest paths from one history, by combinatorial purged folds.

    Parameters
    ----------
    estimator : estimator
        It is cloned for each split. Weights and spans reach it if it takes them.
    X, y : array-like
        Features and targets.
    spans : Spans or t1 Series
        When each row's label starts and ends.
    cv : CombinatorialPurgedKFold, optional
        By default six blocks tested two at a time, which gives five paths from 15 fits.
    sample_weight : array-like, optional
        Weights for fitting.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        What to call. Columns follow the sorted classes of y.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_paths, n_rows) or (n_paths, n_rows, n_classes)
        On each path, every row's prediction from a model that trained on no label that
        overlaps its own. Rows are in the order of X.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from fastens import Spans
    >>> X = np.random.default_rng(0).normal(size=(120, 2))
    >>> cross_val_paths(Ridge(), X, X[:, 0], spans=Spans(range(120), range(3, 123))).shape
    (5, 120)
    """
    cv = CombinatorialPurgedKFold() if cv is None else cv
    if not isinstance(cv, CombinatorialPurgedKFold):
        raise TypeError(f"cv must be a CombinatorialPurgedKFold, got {cv!r}")
    check_choice("method", method, METHODS)
    data = make_dataset(X, y, sample_weight, spans)
    check_int("the paths of cv times the size of y", cv.n_paths * data.y.size, 1, MAX_TABLE_CELLS)
    plan = fold_plan(cv, data.X, data.y, spans=data.spans)
    _, outputs = _outputs_by_fold(estimator, method, data, plan, n_jobs, verbose)
    return cv.assemble_paths(outputs, data.spans)


def _outputs_by_fold(
    estimator: Any,
    method: str,
    data: Dataset,
    plan: Sequence[Draw],
    n_jobs: int | None,
    verbose: int,
) -> tuple[NDArray[Any] | None, list[NDArray[Any]]]:
    """The classes, if there are any, and what `method` returns for each fold's test rows."""
    classes = encode_labels(data.y.ravel())[0] if is_classifier(estimator) else None
    n_jobs = threads_for([estimator], data.X, n_jobs)
    [outputs] = fold_predictions(
        [estimator], [method], data, plan, classes=classes, n_jobs=n_jobs, verbose=verbose
    )
    return classes, outputs
