"""What every splitter that reads spans shares."""

from typing import Any, ClassVar

import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from fastens._checks.scalars import is_int
from fastens.spans import Spans, as_spans


def spans_and_groups(cv: Any, spans: Any, groups: Any) -> tuple[Any, Any]:
    """The two arguments, with spans that came as `groups` moved to their place.

    A dated Series could also be a group splitter's groups, but a number of folds takes none.
    """
    dated = isinstance(groups, pd.Series) and groups.dtype.kind == groups.index.dtype.kind == "M"
    if spans is None and (isinstance(groups, Spans) or (dated and (cv is None or is_int(cv)))):
        return groups, None
    return spans, groups


class SpanSplitter(BaseCrossValidator):
    """A scikit-learn splitter that takes spans by `spans=`, by metadata routing or as `groups`.

    Subclasses define `split` and `get_n_splits`, both as `(X, y, groups, *, spans)`.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"spans": True, "groups": True}

    @staticmethod
    def _row_count(X: Any) -> int | None:
        return None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)

    def _required_spans(self, X: Any, groups: Any, spans: Any) -> Spans:
        """The spans, however they were passed, with as many rows as `X` if that is given."""
        name, value = ("groups", groups) if spans is None else ("spans", spans)
        given = as_spans(value, self._row_count(X), name)
        if given is None:
            raise ValueError(
                f"{type(self).__name__} needs the labels' spans to purge: pass spans=, "
                "or groups=spans to scikit-learn's functions and searches"
            )
        return given
