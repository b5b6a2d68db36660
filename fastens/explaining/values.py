"""`shap_values` and its result."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastens._checks.laziness import is_collection
from fastens._data.dask_collections import computed
from fastens._data.door import indexable_rows
from fastens._data.frames import column_names, is_frame, row_labels
from fastens._engine.cluster.connection import current_cluster
from fastens._engine.lazy import as_it_stands, lazy_rows
from fastens._engine.runner import map_row_chunks
from fastens._threads.pool import thread_limit
from fastens.explaining.explainer import PROBABILITY, Explainer, Floats
from fastens.explaining.models import explainer_of, unwrapped

_TASK_ROWS = 2048  # On a cluster. Laying out the trees again for each task costs a few percent.


@dataclass(frozen=True, eq=False)
class ShapValues:
    """Each feature's part in each row's prediction.

    `base_values + values.sum(axis=1)` is the model's output on `scale`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_columns)
        The last axis has the classes, or the outputs. For a Dask X, a lazy Dask array.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_columns)
        The output with no feature known. It is the same for every row.
    scale : str
        "prediction", "probability", "log-odds", "log of the prediction" or "decision function".
    feature_names : list
        X's column names, or the model's, or "x0", "x1" and so on.
    output_names : list or None
        What the last axis of `values` stands for: classes, output numbers, or pairs of an
        output number and a class. None if there is no such axis.
    data : array, DataFrame or Dask collection
        X itself, not a copy.
    """

    values: Any = field(repr=False)
    base_values: Any = field(repr=False)
    scale: str
    feature_names: list[Any]
    output_names: list[Any] | None
    data: Any = field(repr=False)

    def to_frame(self, output: Any = None) -> pd.DataFrame:
        """The values, with X's index and the features' names. A lazy result is computed.

        Parameters
        ----------
        output : optional
            One of `output_names`, if there are any. Of two classes, the second by default.

        Returns
        -------
        DataFrame of shape (n_rows, n_features)
        """
        names, values = self.output_names, self.values
        if names is None and output is not None:
            raise ValueError(f"output={output!r} was given, but the model has only one output")
        if names is not None:
            if output is None and len(names) == 2 and self.scale == PROBABILITY:
                output = names[1]
            if output not in names:
                raise ValueError(f"output must be one of {names}, got {output!r}")
            values = values[:, :, names.index(output)]
        lazy_frame = is_collection(self.data) and hasattr(self.data, "index")
        index = computed(self.data.index) if lazy_frame else row_labels(self.data)
        return pd.DataFrame(computed(values), index, self.feature_names)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots. It needs shap, and computes a lazy result."""
        import shap

        values, data = computed(self.values), computed(self.data)
        explanation = shap.Explanation(
            values,
            np.array(computed(self.base_values)),
            data.toarray() if sparse.issparse(data) else np.asarray(data),
            feature_names=list(map(str, self.feature_names)),
        )
        if self.output_names is not None:
            explanation.output_names = list(map(str, self.output_names))
        return explanation


def shap_values(model: Any, X: Any, *, n_jobs: int | None = None) -> ShapValues:
    """Split each of a fitted model's predictions exactly among the features.

    In a tree, an unknown feature follows both branches in proportion to their training weight
    (path-dependent SHAP). In a linear or additive model, it has its mean training effect.

    Parameters
    ----------
    model : fitted estimator
        A fastens tree, forest, bagging or boosting model; a scikit-learn tree or forest; a
        weighted average of such models and linear ones, if all are on one scale; or a search or a
        Pipeline of scalers and imputers that ends in one of those.
    X : array-like, DataFrame or Dask collection of shape (n_rows, n_features)
        The rows to explain, as `predict` takes them.
    n_jobs : int, optional
        Threads; the model's own `n_jobs` by default, or all cores. Results do not depend on it.

    Returns
    -------
    ShapValues
        With `values`, `base_values`, `to_frame()` and `to_shap()`. Forests explain
        probabilities, boosted classifiers `decision_function`, and regressors `predict`. An
        `offset` is left out, and a Poisson model is explained in logarithms.

    Raises
    ------
    TypeError
        If the model has no exact SHAP values. The message says why.

    Examples
    --------
    >>> import fastens
    >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    >>> tree = fastens.DecisionTreeRegressor().fit(X, 4 * X[:, 0] + 2 * X[:, 1])
    >>> result = shap_values(tree, [[1.0, 0.0]])
    >>> result.base_values.round(9), result.values.round(9)
    (array([3.]), array([[ 2., -1.]]))
    """
    check_is_fitted(model)
    model = as_it_stands(unwrapped(model))
    n_jobs = getattr(model, "n_jobs", None) if n_jobs is None else n_jobs
    thread_limit(n_jobs)  # Refuses a bad one, even for a model that needs no threads.
    try:
        explainer = explainer_of(model)
    except TypeError as error:
        raise TypeError(f"cannot explain this {type(model).__name__}: {error}") from None
    outputs = _output_names(model, explainer)
    base = explainer.base[0] if outputs is None else explainer.base
    split = partial(_split, explainer, n_jobs, base.shape)
    if is_collection(X):
        values = lazy_rows(split, model, X, np.empty((0, model.n_features_in_, *base.shape)))
        # A pass over X alone gives the partitions' lengths, which a Dask frame does not know.
        bases = lazy_rows(partial(_repeated, base), model, X, np.empty((0, *base.shape)))
    else:
        X = indexable_rows(X)
        local = current_cluster() is None
        values = split(X) if local else map_row_chunks(split, X, chunk_rows=_TASK_ROWS)
        bases = _repeated(base, X)
    return ShapValues(values, bases, explainer.scale, _feature_names(model, X), outputs, X)


def _split(explainer: Explainer, n_jobs: int | None, shape: tuple[int, ...], X: Any) -> Floats:
    values = explainer.split(X, n_jobs)
    return values if shape else values[:, :, 0]


def _repeated(base: Floats, X: Any) -> Floats:
    return np.full((X.shape[0], *base.shape), base)


def _output_names(model: Any, explainer: Explainer) -> list[Any] | None:
    if len(explainer.base) == 1 and explainer.scale != PROBABILITY:
        return None
    classes = getattr(model, "classes_", np.arange(len(explainer.base)))
    if isinstance(classes, list):
        return [(output, label) for output, own in enumerate(classes) for label in own.tolist()]
    return list(classes.tolist())


def _feature_names(model: Any, X: Any) -> list[Any]:
    if is_frame(X) or (is_collection(X) and hasattr(X, "columns")):
        return column_names(X) or list(X.columns)
    fitted = getattr(model, "feature_names_in_", getattr(model, "_column_labels", None))
    return [f"x{number}" for number in range(X.shape[1])] if fitted is None else list(fitted)
