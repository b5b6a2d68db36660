"""Scores a model on copies of its test rows in which some columns are shuffled."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fastens._data.dataset import Dataset, take_rows
from fastens._engine.runner import run
from fastens._threads.pool import raise_if_cancelled
from fastens.evaluation.answers import row_dates, shares_dates
from fastens.evaluation.metrics import Classes, Metric
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import Scorer, can_score_recordings
from fastens.evaluation.tree_shuffles import falls_along_paths, walkable_trees

Rows = NDArray[np.intp]
Groups = list[Rows]  # The positions of each group's columns.

TASKS_A_FOLD = 4  # Each copies the test rows once.
STACKED_CELLS = 2**20  # Up to here, the cost of a call to `predict` outweighs that of its rows.
_ROW_BY_ROW = "sklearn.", "fastens.", "lightgbm.", "xgboost."


def draw_orders(test: Dataset, n_repeats: int, within_time: bool, seed: int) -> Rows:
    """Repeats x rows: the row whose values each test row is given."""
    generator = np.random.default_rng(seed)
    orders = np.array([generator.permutation(len(test)) for _ in range(n_repeats)])
    if within_time:
        dates = row_dates(test, "within_time=True")
        by_date = np.argsort(dates, kind="stable")
        for order in orders:
            order[by_date] = order[np.argsort(dates[order], kind="stable")]
    return orders


def scores_within_time(scorer: Scorer, test: Dataset, classes: Classes) -> bool:
    """Whether the score compares only the rows of one date.

    Such a score ignores a shift in all of a date's predictions, which is how a user's own shows.
    """
    if isinstance(scorer, Metric) and scorer.within_time is not None:
        return scorer.within_time
    if not shares_dates(test):
        return False
    dates = pd.factorize(row_dates(test, "scoring"))[0]
    first, second, shifts = np.random.default_rng(0).uniform(0.01, 0.49, (3, len(test)))

    def score(values: NDArray[np.float64]) -> float:
        if classes is None:
            return scorer.score(Recording({"predict": values}, None), test)
        shares = np.column_stack([1 - values, values])
        return scorer.score(Recording({"predict_proba": shares}, classes), test)

    try:
        plain, shifted, other = score(first), score(first + shifts[dates]), score(second)
    except Exception:  # It needs the real model, or predictions of another shape.
        return False
    return bool(abs(shifted - plain) < 1e-9 * abs(other - plain))


def score_falls(
    model: Any, scorer: Scorer, test: Dataset, intact: float, groups: Groups, orders: Rows
) -> NDArray[np.float64]:
    """Groups x repeats: how far below `intact` each shuffle brings the score."""
    if can_score_recordings(scorer) and (trees := walkable_trees(model, test.X)):
        return falls_along_paths(model, trees, scorer, test, groups, orders)
    numbers = np.array_split(np.arange(len(groups)), min(len(groups), TASKS_A_FOLD))
    parts = [[groups[number] for number in part] for part in numbers]
    scores = run(partial(_scores, model, scorer, orders), test, parts, unit="set of features")
    return intact - np.concatenate(scores).reshape(len(groups), len(orders))


def _scores(model: Any, scorer: Scorer, orders: Rows, test: Dataset, groups: Groups) -> list[float]:
    shuffles = [(columns, order) for columns in groups for order in orders]
    if not isinstance(scorer, Metric):
        return [scorer.score(model, replace(test, X=X)) for X in _stacks(test.X, shuffles, 1)]
    n_copies = STACKED_CELLS // math.prod(test.X.shape) if _predicts_row_by_row(model) else 1
    n_copies = min(max(n_copies, 1), len(shuffles))
    method, judge = scorer.method_of(model), scorer.judge(test, scorer.classes)
    outputs = (
        output
        for X in _stacks(test.X, shuffles, n_copies)
        for output in np.split(scorer.output(model, X, method), n_copies)
    )
    return [judge(method, output) for _, output in zip(shuffles, outputs, strict=False)]


def _predicts_row_by_row(model: Any) -> bool:
    """A user's own step may rank within a date or look back a row, so it gets no stacked copies."""
    parts = [model, *model.get_params().values()]
    used = [part for part in parts if hasattr(part, "fit")]
    modules = [type(part).__module__ for part in used]
    return all(name.startswith(_ROW_BY_ROW) for name in modules) and not any(
        hasattr(part, "func") for part in used
    )


def _stacks(X: Any, shuffles: list[tuple[Rows, Rows]], n_copies: int) -> Iterator[Any]:
    """`n_copies` of X, one above another, with the next shuffle in each, until all are used.

    Numbers of one type are shuffled in a reused array, so each stack lasts until the next.
    """
    n_rows = X.shape[0]
    stack = take_rows(X, np.tile(np.arange(n_rows), n_copies))
    values = _as_one_array(stack)
    for start in range(0, len(shuffles), n_copies):
        raise_if_cancelled()
        sources: dict[int, Rows] = {}  # By column, the row that each of the stack's is given.
        moves = [
            (int(column), slice(copy * n_rows, (copy + 1) * n_rows), order)
            for copy, (columns, order) in enumerate(shuffles[start : start + n_copies])
            for column in columns
        ]
        if values is None:
            for column, rows, order in moves:
                sources.setdefault(column, np.arange(n_rows * n_copies))[rows] = order
            yield _with_columns_reordered(stack, sources)
            continue
        originals = [values[rows, column].copy() for column, rows, _ in moves]
        for (column, rows, order), original in zip(moves, originals, strict=True):
            values[rows, column] = original.take(order)
        yield (
            values
            if values is stack
            else pd.DataFrame(values, stack.index, stack.columns, copy=False)
        )
        for (column, rows, _), original in zip(moves, originals, strict=True):
            values[rows, column] = original


def _as_one_array(X: Any) -> NDArray[Any] | None:
    if isinstance(X, np.ndarray):
        return X
    if isinstance(X, pd.DataFrame) and len(dtypes := set(X.dtypes)) == 1:
        dtype = dtypes.pop()
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return np.array(X, order="C")
    return None


def _with_columns_reordered(X: Any, sources: dict[int, Rows]) -> Any:
    if sparse.issparse(X):
        moved, positions = (
            [X[:, [column]][rows] for column, rows in sources.items()],
            np.arange(X.shape[1]),
        )
        positions[list(sources)] = X.shape[1] + np.arange(len(sources))
        return sparse.hstack([X, *moved], "csr")[:, positions]
    if isinstance(X, pd.DataFrame):
        frame = X.copy(deep=False)  # `isetitem` swaps the column, and never writes to it.
        for column, rows in sources.items():
            frame.isetitem(column, X.iloc[:, column].array.take(rows))
        return frame
    if hasattr(X, "with_columns"):
        return X.with_columns(X[:, column].gather(rows) for column, rows in sources.items())
    raise TypeError(
        f"X must be an array, a sparse matrix or a pandas or Polars frame, not {type(X)}"
    )
