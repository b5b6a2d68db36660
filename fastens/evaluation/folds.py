"""The folds that a study scores, and the rows that their scores read."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._data.dataset import Dataset, is_row_major
from fastens._data.door import make_dataset, read_together
from fastens.resampling.folds import fold_plan
from fastens.resampling.plan import Draw
from fastens.resampling.splitter import spans_and_groups


def data_and_folds(
    estimator: Any, X: Any, y: Any, cv: Any, spans: Any, sample_weight: Any, groups: Any
) -> tuple[Dataset, Sequence[Draw]]:
    """The checked inputs and their folds. Spans may come as `groups`, as in scikit-learn."""
    spans, groups = spans_and_groups(cv, spans, groups)
    if groups is not None:
        X, y, sample_weight, spans, groups = read_together(
            X=X, y=y, sample_weight=sample_weight, spans=spans, groups=groups
        )
    data = make_dataset(X, y, sample_weight, spans)
    classifier = is_classifier(estimator)
    plan = fold_plan(cv, data.X, data.y, spans=data.spans, groups=groups, classifier=classifier)
    return data, plan


def scored_folds(folds: Sequence[Draw], weights: NDArray[np.float64] | None) -> Sequence[Draw]:
    """The folds with only their test rows of positive weight, if they have any."""
    if weights is None or weights.all():
        return folds
    kept = np.flatnonzero([weights[fold.held_out].any() for fold in folds])
    if not len(kept):
        raise ValueError("sample_weight is zero for every row that cv tests")
    return _WeightyTests(folds, kept, weights > 0)


def scored_rows(data: Dataset, rows: Any, weighted: bool) -> Dataset:
    """The rows for a scorer, which only reads them, so that an unbroken run needs no copy."""
    if rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all() and is_row_major(data.X):
        rows = slice(rows[0], rows[-1] + 1)
    return (data if weighted else replace(data, weights=None)).take(rows)


def defined_folds(defined: NDArray[np.bool_], metric: str) -> NDArray[np.intp]:
    """The folds on which the metric has a value, as AUC has none for a single class."""
    if not defined.any():
        raise ValueError(f"scoring={metric} is undefined on every fold")
    if not defined.all():
        undefined = np.flatnonzero(~defined).tolist()
        warnings.warn(
            f"{metric} is undefined on the folds {undefined}, which are left out", stacklevel=3
        )
    return np.flatnonzero(defined)


@dataclass(frozen=True)
class _WeightyTests(Sequence[Draw]):
    """Builds each fold on demand, since expanding windows together hold rows times folds."""

    folds: Sequence[Draw]
    kept: NDArray[np.intp]
    has_weight: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, index: int) -> Draw:  # type: ignore[override]  # It takes no slices.
        fold = self.folds[int(self.kept[index])]
        assert fold.held_out is not None
        return replace(fold, held_out=fold.held_out[self.has_weight[fold.held_out]])
