"""Quantile predictions for regression forests."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from fastens._engine.lazy import as_it_stands, is_lazy, lazy_rows
from fastens._engine.runner import map_row_chunks
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.leaf_targets import QuantileTable

_CHUNK_LEAVES = 2**17  # Rows x trees that a thread holds at a time.
_LEAST_CHUNK_ROWS = 64


class ForestQuantiles:
    """A mixin for forests whose trees each have `leaf_targets_`."""

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> Any:
        """Quantiles of the training targets that share each row's leaves.

        Every tree has an equal say, which its leaf divides among its bag's rows by their weights.
        Large leaves keep a sample of those rows. A higher quantile is never below a lower one.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_rows, n_features)
            Features, as for `predict`.
        quantiles : float or array-like of floats from 0 to 1, default=(0.05, 0.5, 0.95)
            In any order.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows, n_outputs, n_quantiles)
            A single number in place of a list drops the last axis. Lazy for a Dask collection.

        References
        ----------
        Meinshausen (2006), Quantile regression forests.

        Examples
        --------
        >>> import fastens
        >>> X, y = np.repeat([[0], [1]], 5, axis=0), [1, 2, 3, 4, 5, 10, 20, 30, 40, 50]
        >>> forest = fastens.RandomForestRegressor(1, bootstrap=False).fit(X, y)
        >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]).tolist()
        [[1.0, 3.0, 5.0], [10.0, 30.0, 50.0]]
        """
        forest, levels = as_it_stands(self), _checked_levels(quantiles)
        check_is_fitted(forest)
        _refuse_trees_without_targets(forest)
        shape = (*[forest.n_outputs_][: forest.n_outputs_ > 1], *levels.shape)
        predict = partial(_predict, forest, levels.ravel(), shape)
        return lazy_rows(predict, forest, X, np.empty((0, *shape))) if is_lazy(X) else predict(X)


def _checked_levels(quantiles: ArrayLike) -> NDArray[np.float64]:
    levels = np.asarray(quantiles)
    is_list = levels.dtype.kind in "iuf" and levels.ndim < 2 and levels.size
    if not (is_list and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(
            f"quantiles must be a number from 0 to 1 or a list of such numbers, got {quantiles!r}"
        )
    return levels.astype(np.float64)


def _refuse_trees_without_targets(forest: Any) -> None:
    for index, member in enumerate(forest.estimators_):
        targets = getattr(member, "leaf_targets_", None)
        if targets is None or targets.means.shape != member.structure_.values.shape:
            raise ValueError(
                f"estimators_[{index}] has no sample of its leaves' targets, because it was fitted "
                "outside a forest or saved in format 1; fit the forest again"
            )


def _predict(forest: Any, levels: NDArray[np.float64], shape: tuple[int, ...], X: Any) -> Any:
    X, ensemble = forest._checked_rows(X), forest.ensemble_
    # It is kept with the ensemble, which drops it when pickled and is replaced if the trees are.
    if "quantile_table" not in vars(ensemble):
        targets = [member.leaf_targets_ for member in forest.estimators_]
        vars(ensemble)["quantile_table"] = QuantileTable(targets)
    chunk = partial(_predict_chunk, ensemble, vars(ensemble)["quantile_table"], levels)
    chunk_rows = max(_CHUNK_LEAVES // len(ensemble.trees), _LEAST_CHUNK_ROWS)
    return map_row_chunks(chunk, X, forest.n_jobs, chunk_rows, light=True).reshape(-1, *shape)


def _predict_chunk(
    ensemble: TreeEnsemble, table: QuantileTable, levels: NDArray[np.float64], X: Any
) -> NDArray[np.float64]:
    return table.quantiles(ensemble.apply(X), levels)
