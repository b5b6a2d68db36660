"""When each row's label starts and ends, and all that follows from it."""

from fastens.spans.spans import Spans, as_spans

__all__ = ["Spans", "as_spans"]
