"""What form of X a base learner needs, as far as can be told before fitting it."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from fastens._data.frames import non_numeric_columns
from fastens.learners.nesting import parts_of, with_parts

# Packages whose estimators never read the index, and read names only where a setting gives them.
_BY_POSITION = (
    *("sklearn.decomposition", "sklearn.discriminant_analysis", "sklearn.dummy", "sklearn.impute"),
    *("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.neighbors", "sklearn.pipeline"),
    *("sklearn.preprocessing", "sklearn.svm", "sklearn.tree", "fastens."),
)
_COLUMN_SETTINGS = "categorical_features", "monotonic_cst"


def needs_finite_numbers(estimator: Any) -> bool:
    """Only what is certain: wrappers, and other libraries' learners, often keep default tags."""
    if parts_of(estimator) or not _comes_from(estimator, "sklearn.", "fastens."):
        return False
    tags = get_tags(estimator)
    return not (tags.input_tags.allow_nan or tags.no_validation)


def may_read_labels(estimator: Any) -> bool:
    """Whether any part of the learner may use the names or the index of X or y."""
    return any(
        isinstance(part, FunctionTransformer)
        or not _comes_from(part, *_BY_POSITION)
        or any(getattr(part, name, None) is not None for name in _COLUMN_SETTINGS)
        for part in with_parts(estimator)
    )


def needs_frame(estimator: Any, frame: Any) -> bool:
    """Otherwise members get an array, which scikit-learn checks many times as fast."""
    return may_read_labels(estimator) or bool(non_numeric_columns(frame))


def takes_documents(estimator: Any) -> bool:
    """Whether X may be one text, or other object, a row: a Pipeline may start by vectorising."""
    return any(isinstance(part, Pipeline) for part in with_parts(estimator))


def never_changes_input(estimator: Any) -> bool:
    """Others' learners may overwrite X, as scikit-learn's do with `copy_X=False`."""
    return _comes_from(estimator, "fastens.")


def _comes_from(estimator: Any, *packages: str) -> bool:
    return type(estimator).__module__.startswith(packages)
