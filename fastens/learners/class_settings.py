"""Settings that refer to classes, which a bag or a fold may lack."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens.learners.nesting import GRIDS, grids_of, with_parts

# Dictionaries by class, whose owners refuse a class that y lacks.
_BY_CLASS = "class_weight", "class_weights", "sampling_strategy"
# One number a class, in sorted order.
_PRIORS = "priors", "class_prior"


def may_name_a_class(estimator: Any) -> bool:
    """Whether a setting could mean another class if the labels were replaced by numbers."""
    return any(
        (isinstance(value, dict) or name in GRIDS)
        or (name == "scoring" and value is not None)
        or (name in ("constant", "pos_label") and value is not None)
        for part in with_parts(estimator)
        for name, value in part.get_params(deep=False).items()
    )


def has_class_settings(estimator: Any) -> bool:
    """Whether `drop_absent_classes` could find anything to cut."""
    return any(
        name in GRIDS or _lists_classes(name, value)
        for part in with_parts(estimator)
        for name, value in part.get_params(deep=False).items()
    )


def drop_absent_classes(estimator: Any, classes: NDArray[Any], present: NDArray[np.bool_]) -> None:
    """Cut an unfitted estimator's settings, in place, down to the `classes` that are `present`."""
    absent = set(classes[~present].tolist())

    def cut(name: str, value: Any) -> Any:
        if not _lists_classes(name, value):
            return value
        if isinstance(value, dict):
            return {label: each for label, each in value.items() if label not in absent}
        if len(value) != len(classes):
            return value
        kept = np.asarray(value, np.float64)[present]
        return kept / kept.sum() if name.endswith(_PRIORS) else kept.tolist()

    for part in with_parts(estimator):
        settings = part.get_params(deep=False).items()
        part.set_params(**{n: cut(n, value) for n, value in settings if _lists_classes(n, value)})
        for grid in grids_of(part):
            lists = {name: values for name, values in grid.items() if isinstance(values, list)}
            grid.update({n: [cut(n, value) for value in values] for n, values in lists.items()})


def _lists_classes(name: str, value: Any) -> bool:
    listed = isinstance(value, dict | list | tuple | np.ndarray)
    return listed and name.rpartition("__")[2] in (*_BY_CLASS, *_PRIORS)
