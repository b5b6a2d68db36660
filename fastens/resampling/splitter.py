"""What every splitter that reads spans shares."""

from typing import Any, ClassVar

import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.metadata_routing import get_routing_for_object

from fastens._checks.scalars import is_int
from fastens._data.order import check_row_order
from fastens.spans import Spans, as_spans


def spans_and_groups(cv: Any, spans: Any, groups: Any) -> tuple[Any, Any]:
    """The two arguments, with spans that came as `groups` moved to their place."""
    if spans is not None or not holds_spans(groups):
        return spans, groups
    if isinstance(groups, Spans) or isinstance(cv, SpanSplitter):
        return as_spans(groups, name="groups"), None
    if get_routing_for_object(cv).consumes("split", ["groups"]):
        return None, groups
    try:
        spans = as_spans(groups)
    except (TypeError, ValueError):
        return None, groups
    if cv is None or is_int(cv):  # A number of folds has no other use for groups.
        return spans, None
    # Another library's splitter may read them too. Whole numbers are then likelier to be groups.
    return (None if pd.api.types.is_numeric_dtype(groups) else spans), groups


def holds_spans(groups: Any) -> bool:
    """A Series is a `t1` unless it is a column of dates whose index holds no times."""
    if not isinstance(groups, pd.Series):
        return isinstance(groups, Spans)
    numeric = pd.api.types.is_numeric_dtype
    return bool(numeric(groups) or not numeric(groups.index))


class SpanSplitter(BaseCrossValidator):
    """A scikit-learn splitter that takes spans by `spans=`, by metadata routing or as `groups`.

    Subclasses define `split` and `get_n_splits`, both as `(X, y, groups, *, spans)`.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"spans": True, "groups": True}

    @staticmethod
    def _row_count(X: Any) -> int | None:
        return None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)

    def _required_spans(self, X: Any, groups: Any, spans: Any, y: Any = None) -> Spans:
        """The spans, however they were passed, with the rows of `X` and `y` if those are given."""
        name, value = ("groups", groups) if spans is None else ("spans", spans)
        given = as_spans(value, self._row_count(X), name)
        if given is None:
            raise ValueError(
                f"{type(self).__name__} needs the labels' spans to purge: pass spans=, or "
                "groups=spans to scikit-learn's functions and searches. Wrappers such as "
                "CalibratedClassifierCV pass spans on to their splitter only under "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        check_row_order(X=X, y=y, **{name: given})
        return given
