"""What form of X a base learner needs, as far as can be told before fitting it."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

# Packages whose estimators never look a column up by its name.
_BY_POSITION = (
    "sklearn.decomposition",
    "sklearn.impute",
    "sklearn.linear_model",
    "sklearn.neighbors",
    "sklearn.pipeline",
    "sklearn.preprocessing",
    "sklearn.svm",
    "sklearn.tree",
    "fastens.tree",
)


def needs_finite_numbers(estimator: Any) -> bool:
    """Only what is certain: wrappers, and other libraries' learners, often keep default tags."""
    if _parts(estimator) or not _comes_from(estimator, "sklearn.", "fastens."):
        return False
    tags = get_tags(estimator)
    return not (tags.input_tags.allow_nan or tags.no_validation)


def needs_frame(estimator: Any, frame: Any) -> bool:
    """Whether the frame holds text or categories, or a part of the learner may pick by name.

    Otherwise members get an array, which scikit-learn checks many times as fast.
    """
    numeric = all(
        dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in "biuf"
        for dtype in frame.dtypes
    )
    return not numeric or any(
        isinstance(part, FunctionTransformer) or not _comes_from(part, *_BY_POSITION)
        for part in _parts(estimator)
    )


def takes_documents(estimator: Any) -> bool:
    """Whether X may be one text, or other object, a row: a Pipeline may start by vectorising."""
    return any(isinstance(part, Pipeline) for part in (estimator, *_parts(estimator)))


def _parts(estimator: Any) -> list[Any]:
    return [part for part in estimator.get_params().values() if hasattr(part, "fit")]


def _comes_from(estimator: Any, *packages: str) -> bool:
    return type(estimator).__module__.startswith(packages)
