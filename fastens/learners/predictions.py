"""Queries one fitted member, by the fastest route that gives its own answer."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from fastens.learners.direct_linear import has_fitted_columns, linear_output
from fastens.learners.kernel_svm import KernelMachine, is_plain_svm


def predict_member(
    member: Any, X: Any, method: str = "predict", classes: NDArray[Any] | None = None
) -> NDArray[Any]:
    """`member.<method>(X)`, with a column for each of the sorted `classes` where it has columns.

    A class that the member never saw gets probability 0, and a decision below all the others.
    """
    if method == "decision_function" and classes is not None and len(member.classes_) == 1:
        output = np.ones((X.shape[0], 1))  # A constant member has no such method.
    else:
        output = _output(member, X, method)
    if classes is None or method == "predict" or len(member.classes_) == len(classes):
        return output
    if method == "decision_function":
        output = np.column_stack([-output, output]) if output.ndim == 1 else output
        if output.shape[1] != len(member.classes_):
            raise ValueError(
                "decision_function gives a column for each pair of classes, but a training fold "
                "lacks a class; use predict_proba or decision_function_shape='ovr'"
            )
        unseen = np.minimum(output.min(axis=1, keepdims=True), 0) - 1
    else:
        unseen = np.array(0.0 if method == "predict_proba" else -np.inf)
    if not np.isin(member.classes_, classes).all():
        raise ValueError(f"a member has the classes {member.classes_}, not all among {classes}")
    aligned = np.broadcast_to(unseen, (len(output), len(classes))).astype(np.float64)
    aligned[:, np.searchsorted(classes, member.classes_)] = output
    return aligned[:, 1] if method == "decision_function" and len(classes) == 2 else aligned


def untouchable(X: Any) -> Any:
    """X such that a step with `copy=False` cannot change the caller's data."""
    if isinstance(X, np.ndarray):
        X = X.view()
        X.flags.writeable = False
        return X
    return X.copy() if isinstance(X, pd.DataFrame) or sparse.issparse(X) else X


def through_steps(model: Any, X: Any) -> tuple[Any, Any]:
    """A fitted Pipeline's last step and X as that step gets it; or else the model and X."""
    if type(model) is not Pipeline:
        return model, X
    return through_steps(model[-1], model[:-1].transform(untouchable(X)) if len(model) > 1 else X)


def _output(member: Any, X: Any, method: str) -> NDArray[Any]:
    last = member[-1] if type(member) is Pipeline else member
    if method in ("predict", "decision_function") and is_plain_svm(last):
        _, X = through_steps(member, X)
        member = KernelMachine(last) if has_fitted_columns(last, X) else last
    elif (output := linear_output(member, X, method)) is not None:
        return output
    return np.asarray(getattr(member, method)(untouchable(X)))
