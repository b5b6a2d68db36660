"""A classifier made of one Gaussian mixture a class."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import check_is_fitted

from fastens._checks.rows import refuse_rows
from fastens._checks.scalars import check_int
from fastens._data.columns import numeric_features
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier


class GaussianMixtureClassifier(Classifier, BaseEstimator):
    """Bayes' rule over one Gaussian mixture a class, with the class frequencies as priors.

    Mixtures are unstable learners with real probabilities, so they suit soft-voting bagging.
    Features are standardised first, which makes the result independent of their units.

    Parameters
    ----------
    n_components : int
        Components a class. A class with fewer distinct rows gets that many.
    covariance_type, tol, reg_covar, max_iter, n_init, init_params, random_state
        As in scikit-learn's `GaussianMixture`; `reg_covar` is in standardised units.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels and their frequencies.
    mixtures_ : list of GaussianMixture
        One a class, fitted on `(X - mean_) / scale_`.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [8.0], [9.0], [10.0]], list("aaabbb")
    >>> GaussianMixtureClassifier().fit(X, y).predict([[3.0], [7.0]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any) -> Self:
        """Fit a mixture to each class's rows."""
        check_int("n_components", self.n_components, 1)
        data = make_dataset(X, y)
        X = numeric_features(self, data.X, reset=True, dtype=np.float64)
        self.classes_, codes = encode_labels(shape_targets(data.y))
        self.class_prior_ = np.bincount(codes) / len(codes)
        self.mean_ = X.mean(axis=0)
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
        if not (np.isfinite(self.scale_) & (self.scale_ > 0)).all():
            raise ValueError("X has a column whose variance overflows or underflows; rescale it")
        X = (X - self.mean_) / self.scale_
        self.mixtures_ = [self._fit_class(X[codes == code]) for code in range(len(self.classes_))]
        self.n_iter_ = np.array([mixture.n_iter_ for mixture in self.mixtures_])
        return self

    def _fit_class(self, rows: NDArray[np.float64]) -> GaussianMixture:
        n_components = self.n_components
        if n_components > 1:
            n_components = min(n_components, len(np.unique(rows, axis=0)))
        mixture = GaussianMixture(**(self.get_params() | {"n_components": n_components}))
        # GaussianMixture refuses a single row; a repeat of it changes no estimate.
        return mixture.fit(rows if len(rows) > 1 else rows.repeat(2, axis=0))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self)
        X = (numeric_features(self, X, reset=False, dtype=np.float64) - self.mean_) / self.scale_
        densities = np.column_stack([mixture.score_samples(X) for mixture in self.mixtures_])
        refuse_rows("X", ~np.isfinite(densities.max(axis=1)), "is too far from every class")
        return np.asarray(log_softmax(densities + np.log(self.class_prior_), axis=1))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Posterior probabilities, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class."""
        most_probable = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[most_probable])
