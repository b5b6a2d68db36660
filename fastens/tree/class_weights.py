"""Reads `class_weight`, for single trees and for forests."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import compute_class_weight

from fastens._checks.rows import check_weights
from fastens._checks.scalars import check_choice
from fastens.resampling.bags import Balance


def weigh_classes(
    class_weight: Any,
    presets: Collection[str],
    classes: Any,
    codes: NDArray[Any],
    weights: NDArray[np.float64] | None,
) -> tuple[NDArray[np.float64] | None, Balance | None]:
    """The rows' weights times any fixed class weights, and the balancing still to be done.

    `classes` is an estimator's `classes_`, and `codes` holds positions in it.
    """
    if class_weight is None:
        return weights, None
    by_output = classes if isinstance(classes, list) else [classes]
    codes = codes.reshape(len(codes), -1)
    if not isinstance(class_weight, dict | list):
        per_bag = check_choice("class_weight", class_weight, presets) == "balanced_subsample"
        return weights, Balance(codes, per_bag)
    tables = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(tables) != len(by_output) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(
            "the number of elements in class_weight should match the number of outputs: give a "
            f"dict, or a list of dicts with one for each of y's {len(by_output)} columns"
        )
    product = np.ones(len(codes)) if weights is None else weights
    for table, labels, column in zip(tables, by_output, codes.T, strict=True):
        product = product * compute_class_weight(table, classes=labels, y=labels)[column]
    return check_weights(product, len(codes), "class_weight times sample_weight"), None
