"""How much a model's held-out score depends on each feature."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.scalars import check_int
from fastens._checks.seeds import child_seed, root_seed
from fastens._data.dataset import Dataset, take_rows
from fastens._engine.runner import run
from fastens._threads.pool import raise_if_cancelled
from fastens.evaluation.cross_validation import data_and_folds, without_weightless_tests
from fastens.evaluation.metrics import method_scored
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import named_scorer, score
from fastens.evaluation.seeding import with_seeds
from fastens.learners.members import Trainer, predict_member
from fastens.learners.small_fits import threads_for
from fastens.resampling.plan import Draw

TASKS_A_FOLD = 4  # Each copies the test rows once.
STACKED_CELLS = 2**19  # Up to here, the cost of a call to `predict` outweighs that of its rows.


@dataclass(frozen=True, repr=False, eq=False)
class Importances:
    """The fall in held-out score when each feature is shuffled. Print it for a ranking.

    Attributes
    ----------
    metric : str
        What the scores measure.
    feature_names : list
        X's column names, or their positions.
    importances : ndarray of shape (n_features, n_folds)
        The fall on each fold, averaged over the repeats.
    importances_mean, importances_std : ndarray of shape (n_features,)
        Its mean and standard deviation over the folds.
    std_error : ndarray of shape (n_features,)
        The standard error of that mean.
    scores : ndarray of shape (n_folds,)
        The scores before shuffling.
    """

    metric: str
    feature_names: list[Any]
    importances: NDArray[np.float64]
    importances_mean: NDArray[np.float64]
    importances_std: NDArray[np.float64]
    std_error: NDArray[np.float64]
    scores: NDArray[np.float64]

    @property
    def table(self) -> pd.DataFrame:
        """One row a feature, most important first, with `importance` and `std_error`."""
        names = pd.Index(self.feature_names, name="feature", tupleize_cols=False)
        table = pd.DataFrame(
            {"importance": self.importances_mean, "std_error": self.std_error}, names
        )
        return table.sort_values("importance", ascending=False, kind="stable")

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.table.to_html(max_rows=60))


def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    spans: Any = None,
    cv: Any = 5,
    n_repeats: int = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Importances:
    """Fit on each fold, shuffle one feature at a time in its test rows, and see the score fall.

    Parameters
    ----------
    estimator, X, y, spans, cv, sample_weight, groups, n_jobs, verbose
        As in `cross_validate`: with spans, a number of folds means purged ones.
    n_repeats : int, default=5
        Shuffles of each feature in each fold.
    scoring : str or scorer, optional
        One scikit-learn metric; by default accuracy or R².
    random_state : int, RandomState or Generator, optional
        Seeds the shuffles, and the estimator if it has no seed.

    Returns
    -------
    Importances
        With `importances_mean`, `std_error` and a ranked `table`. The standard error comes
        from the spread between folds, so it respects overlap when they are blocks of time.
    """
    n_repeats = check_int("n_repeats", n_repeats, 1, MAX_MEMBERS)
    seed = root_seed(random_state)
    metric, scorer = named_scorer(scoring, is_classifier(estimator))
    trainer = Trainer(with_seeds(estimator, seed), allow_one_class=bool(method_scored(scorer)))
    data, folds = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    if len(data.X.shape) != 2 or not data.X.shape[1]:
        raise ValueError(f"X must have one column a feature, got shape {data.X.shape}")
    n_features = data.X.shape[1]
    folds = without_weightless_tests(folds, data.weights)

    def fit_and_shuffle(data: Dataset, item: tuple[int, Draw]) -> tuple[float, NDArray[Any]]:
        number, fold = item
        assert fold.held_out is not None
        model, test = trainer(data, fold), data.take(fold.held_out)
        generator = np.random.default_rng(child_seed(seed, number))
        orders = [generator.permutation(len(test)) for _ in range(n_repeats)]

        job = partial(_shuffled_scores, model, scorer, orders)
        parts = np.array_split(np.arange(n_features), min(n_features, TASKS_A_FOLD))
        scores = np.concatenate(run(job, test, list(map(list, parts)), unit="set of features"))
        intact = score(scorer, model, test)
        return intact, (intact - scores).mean(axis=1)

    plan, n_jobs = list(enumerate(folds)), threads_for([estimator], data.X, n_jobs)
    results = run(fit_and_shuffle, data, plan, n_jobs=n_jobs, verbose=verbose, unit="fold")
    scores, falls = map(np.array, zip(*results, strict=True))
    names = list(getattr(data.X, "columns", range(n_features)))
    spread = falls.std(axis=0)
    error = spread / np.sqrt(_independent_folds(folds) - 1)
    return Importances(metric, names, falls.T, falls.mean(axis=0), spread, error, scores)


def _independent_folds(folds: list[Draw]) -> float:
    """How many test sets fit side by side in the tested rows: retesting a row adds nothing."""
    tested = np.concatenate([np.asarray(fold.held_out) for fold in folds])
    count = len(folds) * np.count_nonzero(np.bincount(tested)) / len(tested)
    if count <= 1:
        warnings.warn("std_error is NaN, because cv has only one test set", stacklevel=3)
        return np.nan
    return float(count)


def _shuffled_scores(
    model: Any, scorer: Any, orders: list[NDArray[np.intp]], test: Dataset, columns: list[int]
) -> NDArray[np.float64]:
    """Columns x orders. Small folds put all their repeats through one prediction."""
    method = method_scored(scorer)
    small = len(orders) * math.prod(test.X.shape) <= STACKED_CELLS
    if method and small and test.y.ndim == 1:
        copies = take_rows(test.X, np.tile(np.arange(len(test)), len(orders)))
        classes = getattr(model, "classes_", None)
        scores = [
            score(scorer, Recording({method: predicted}, classes), replace(test, X=None))
            for X in _shuffles(copies, columns, [np.concatenate(orders)])
            for predicted in np.split(predict_member(model, X, method), len(orders))
        ]
    else:
        shuffles = _shuffles(test.X, columns, orders)
        scores = [score(scorer, model, replace(test, X=X)) for X in shuffles]
    return np.reshape(scores, (len(columns), len(orders)))


def _shuffles(X: Any, columns: list[int], orders: list[NDArray[np.intp]]) -> Iterator[Any]:
    """X with each column in each order. An array is reused, so each lasts until the next."""
    if isinstance(X, np.ndarray):
        X = X.copy()
    for column in columns:
        raise_if_cancelled()
        if isinstance(X, np.ndarray):
            values = X[:, column].copy()
            for order in orders:
                X[:, column] = values.take(order)
                yield X
            X[:, column] = values
        else:
            yield from (_with_column_reordered(X, int(column), order) for order in orders)


def _with_column_reordered(X: Any, column: int, order: NDArray[np.intp]) -> Any:
    if sparse.issparse(X):
        return sparse.hstack([X[:, :column], X[:, [column]][order], X[:, column + 1 :]], "csr")
    if isinstance(X, pd.DataFrame):
        frame = X.copy(deep=False)  # `isetitem` swaps the column, and never writes to it.
        frame.isetitem(column, X.iloc[:, column].array.take(order))
        return frame
    if hasattr(X, "with_columns"):
        return X.with_columns(X[:, column].gather(order))
    raise TypeError(
        f"X must be an array, a sparse matrix or a pandas or Polars frame, not {type(X)}"
    )
