"""Records which code ran each patched fit, and sums that up when `fastens run` ends."""

import functools
import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

logger = logging.getLogger("fastens.compat")

# Names the file that fits are appended to. joblib's worker processes inherit it.
JOURNAL_VARIABLE = "FASTENS_RUN_JOURNAL"

_OTHER_LIBRARIES = {"catboost": "CatBoost", "lightgbm": "LightGBM", "xgboost": "XGBoost"}
_MOST_REASONS = 5
_REASON_LENGTH = 120


def record_fit(name: str, obstacle: str | None) -> None:
    """Note that fastens fitted the class `name`, or why it did not."""
    if obstacle is None:
        logger.info("%s: fitted by fastens", name)
    else:
        logger.info("%s: fell back to scikit-learn (%s)", name, obstacle)
    if path := os.environ.get(JOURNAL_VARIABLE):
        reason = None if obstacle is None else obstacle.partition("\n")[0][:_REASON_LENGTH]
        # A process that outlives the run finds the journal's directory gone.
        with suppress(FileNotFoundError), open(path, "a") as journal:
            journal.write(json.dumps([name, reason]) + "\n")


def watch_unpatched_ensembles() -> set[str]:
    """A set that gains the name of each of scikit-learn's other ensembles once one is built."""
    import sklearn.ensemble

    built: set[str] = set()

    def noting(constructor: Any, name: str) -> Any:
        @functools.wraps(constructor)
        def construct(*args: Any, **kwargs: Any) -> None:
            built.add(name)
            constructor(*args, **kwargs)

        return construct

    for name in set(sklearn.ensemble.__all__) - {"BaseEnsemble"}:
        kind = getattr(sklearn.ensemble, name)
        if kind.__module__.startswith("sklearn."):
            kind.__init__ = noting(kind.__init__, name)
    return built


def summary(journal: Path, left_alone: Iterable[str], adapted: Iterable[str]) -> list[str]:
    """A few lines on the fits in `journal`. `adapted` are the other libraries that were patched."""
    counts = Counter(tuple(json.loads(line)) for line in journal.read_text().splitlines())
    ours = [_fits(name, n) for (name, reason), n in counts.most_common() if reason is None]
    lines = [f"fitted by fastens: {', '.join(ours)}"] if ours else []
    fallbacks = [
        f"fell back to scikit-learn: {_fits(name, n)}: {reason}"
        for (name, reason), n in counts.most_common()
        if reason is not None
    ]
    lines += fallbacks[:_MOST_REASONS]
    if fallbacks[_MOST_REASONS:]:
        lines[-1] += f" (and {len(fallbacks) - _MOST_REASONS} rarer cases)"
    if not counts:
        lines.append("no scikit-learn ensemble was fitted by fastens")
    if libraries := sorted(adapted):
        lines.append(f"adapters were in place for: {', '.join(libraries)}")
    imported = [title for module, title in _OTHER_LIBRARIES.items() if module in sys.modules]
    if others := [*sorted(left_alone), *imported]:
        lines.append(f"left alone: {', '.join(others)}")
    return lines


def _fits(name: str, count: int) -> str:
    return f"{name} ({count:,} fit{'s' * (count != 1)})"
