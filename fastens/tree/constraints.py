"""Reads `monotonic_cst`, for trees, forests and gradient boosting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._data.categories import column_label, column_position, fitted_names


def read_constraints(monotonic_cst: Any, model: Any) -> NDArray[np.int8]:
    """For each feature of a `model` that has seen X: 1 to rise, -1 to fall, or 0 for no rule."""
    n_features, names = model.n_features_in_, fitted_names(model)
    directions = np.zeros(n_features, np.int8)
    if monotonic_cst is None:
        return directions
    if isinstance(monotonic_cst, Mapping | pd.Series):
        given = [
            (column_position("monotonic_cst", key, names, n_features), direction)
            for key, direction in monotonic_cst.items()
        ]
    elif np.shape(monotonic_cst) == (n_features,):
        given = list(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict, or have a value for each of X's {n_features} "
            f"features; got shape {np.shape(monotonic_cst)}"
        )
    for position, direction in given:
        column = column_label(names, position)
        if np.ndim(direction) or direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must be -1, 0 or 1, but is {direction!r} for {column}")
        if direction and position in getattr(model, "categories_", ()):
            raise ValueError(f"monotonic_cst constrains {column}, which is categorical")
        directions[position] = direction
    return directions
