"""The folds that an estimator makes inside its own `fit`. Given spans, they are always purged."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, check_cv

from fastens._data.dataset import Dataset, count_rows
from fastens.resampling.folds import fold_plan, takes_spans
from fastens.resampling.plan import Draw
from fastens.resampling.purged import PurgedKFold
from fastens.spans import Spans


def inner_fold_plan(cv: Any, data: Dataset, classifier: bool, groups: Any = None) -> Sequence[Draw]:
    """Like `fold_plan`, but a splitter that knows nothing of spans is purged as well."""
    purges = cv is None or isinstance(cv, Real) or takes_spans(cv)
    if data.spans is not None and not purges:
        cv = InnerFolds(cv, "cv")
    return fold_plan(cv, data.X, data.y, spans=data.spans, groups=groups, classifier=classifier)


class InnerFolds(BaseCrossValidator):
    """Stands in for a `cv` setting, and drops the training labels that overlap each test set.

    Parameters
    ----------
    cv : int, splitter, iterable of (train, test) or None
        A number means `PurgedKFold`, and None means five folds.
    owner : str
        What errors call the setting.
    spans : Spans, optional
        For an owner that cannot pass them to `split`.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"spans": False}

    def __init__(self, cv: Any, owner: str, spans: Spans | None = None) -> None:
        self.cv, self.owner, self.spans = cv, owner, spans
        counted = cv is None or isinstance(cv, Real)
        self._splitter = PurgedKFold(5 if cv is None else cv) if counted else check_cv(cv)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, **given: Any) -> int:
        spans = given.get("spans", self.spans)
        return int(self._splitter.get_n_splits(X, y, groups, **self._keywords(spans)))

    def split(
        self, X: Any, y: Any = None, groups: Any = None, *, spans: Spans | None = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        spans = self.spans if spans is None else spans
        if spans is None or len(spans) != count_rows(X):
            raise ValueError(f"{self.owner} splits other rows than the spans are for")
        for train, test in self._splitter.split(X, y, groups, **self._keywords(spans)):
            train = np.arange(len(spans))[train]  # Also turns a mask into positions.
            kept = train[~spans.overlaps(test)[train]]
            if not len(kept):
                raise ValueError(
                    f"{self.owner} has a fold in which every training label overlaps a test label; "
                    "use a number of folds, which keeps each one together in time"
                )
            yield kept, test

    def _keywords(self, spans: Spans | None) -> dict[str, Any]:
        return {"spans": spans} if takes_spans(self._splitter) else {}
