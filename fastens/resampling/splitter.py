"""What every splitter that reads spans shares."""

from typing import Any, ClassVar

from sklearn.model_selection import BaseCrossValidator

from fastens.spans import Spans, as_spans


class SpanSplitter(BaseCrossValidator):
    """A scikit-learn splitter that takes spans by `spans=`, by metadata routing or as `groups`.

    Subclasses define `split` and `get_n_splits`, both as `(X, y, groups, *, spans)`.
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"spans": True, "groups": True}

    @staticmethod
    def _given_spans(X: Any, groups: Any, spans: Any) -> Spans | None:
        """The spans, however they were passed, with as many rows as `X` if that is given."""
        n_rows = None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if spans is None:
            return as_spans(groups, n_rows, "groups")
        return as_spans(spans, n_rows)

    def _required_spans(self, X: Any, groups: Any, spans: Any) -> Spans:
        given = self._given_spans(X, groups, spans)
        if given is None:
            raise ValueError(
                f"{type(self).__name__} needs the labels' spans to purge: pass spans=, "
                "or groups=spans to scikit-learn's functions and searches"
            )
        return given
