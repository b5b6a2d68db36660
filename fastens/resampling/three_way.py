"""One part to fit members, one to fit their combinations, and one to judge both."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.rows import check_length
from fastens._checks.scalars import check_bool, check_real
from fastens._checks.seeds import root_seed
from fastens._data.order import check_row_order
from fastens.spans import Spans, as_spans

Rows = NDArray[np.intp]

_PARTS = "the training part", "holdout A", "holdout B"


def three_way_split(
    X: Any,
    y: Any = None,
    *,
    sizes: Any = (0.6, 0.2, 0.2),
    spans: Any = None,
    shuffle: bool = True,
    stratify: Any = None,
    random_state: Any = None,
) -> tuple[Rows, Rows, Rows]:
    """Split the rows into a training part, holdout A and holdout B.

    With spans the parts follow each other in time, rows with one start stay together, and a
    label that overlaps a later part is dropped. Holdout B loses nothing.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Only its length and row labels are used.
    y : array-like of shape (n_rows,), optional
        Only its row labels are used.
    sizes : three floats, default=(0.6, 0.2, 0.2)
        The parts' shares of the rows before purging. They sum to 1.
    spans : Spans or t1 Series, optional
        When each row's label starts and ends.
    shuffle : bool, default=True
        Without spans, deal the rows at random; False keeps them in their order.
    stratify : array-like of shape (n_rows,), optional
        Classes to spread evenly over the parts when rows are dealt at random.
    random_state : int, RandomState or Generator, optional
        Seeds the dealing.

    Returns
    -------
    train, holdout_a, holdout_b : ndarray
        Row positions, ascending.

    Examples
    --------
    Each label also covers the next bar, so one row is dropped before each later part.

    >>> three_way_split(range(10), spans=Spans(range(10), range(1, 11)))
    (array([0, 1, 2, 3, 4]), array([6]), array([8, 9]))
    """
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    cuts = np.rint(np.cumsum(_checked_sizes(sizes))[:2] * n_rows)
    check_row_order(X=X, y=y, spans=spans, stratify=stratify)
    spans = as_spans(spans, n_rows)
    if spans is not None:
        ranks: NDArray[Any] = _middle_ranks(spans)
    elif check_bool("shuffle", shuffle):
        ranks = _random_ranks(n_rows, stratify, random_state)
    else:
        ranks = np.arange(n_rows)
    part = np.searchsorted(cuts, ranks, side="right")
    _refuse_empty(part, f"sizes={sizes} gives it none of the {n_rows:,} rows, or no whole date")
    if spans is not None:
        for number in (0, 1):
            part[(part == number) & spans.overlaps(part > number)] = -1
        _refuse_empty(part, "all its labels overlap a later part; use more data or other sizes")
    train, holdout_a, holdout_b = (np.flatnonzero(part == number) for number in range(3))
    return train, holdout_a, holdout_b


def _checked_sizes(sizes: Any) -> list[float]:
    if np.shape(sizes) != (3,):
        raise ValueError(f"sizes must be three shares of the rows, got {sizes!r}")
    shares = [
        check_real(f"sizes' share for {part}", size, 0, 1, "()")
        for part, size in zip(_PARTS, sizes, strict=True)
    ]
    if abs(sum(shares) - 1) > 1e-6:
        raise ValueError(f"sizes must sum to 1, got {sizes!r}")
    return shares


def _middle_ranks(spans: Spans) -> NDArray[np.float64]:
    """Rows that start on one bar share the middle of their ranks in time."""
    _, bar, counts = np.unique(spans.first, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts + 1) / 2)[bar])


def _random_ranks(n_rows: int, stratify: Any, random_state: Any) -> Rows:
    ranks = np.random.default_rng(root_seed(random_state)).permutation(n_rows)
    if stratify is None:
        return ranks
    check_length("stratify", len(stratify), n_rows)
    by_class = pd.Series(ranks).groupby(np.asarray(stratify), dropna=False)
    within_class = (by_class.rank() - 0.5) / by_class.transform("size")
    return np.argsort(np.lexsort((ranks, within_class)))


def _refuse_empty(part: Rows, cause: str) -> None:
    for number, name in enumerate(_PARTS):
        if not (part == number).any():
            raise ValueError(f"{name} is empty: {cause}")
