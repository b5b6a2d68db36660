"""What GLMBoost and GAMBoost share: rounds that each change the effect of one feature."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastens._data.dataset import Dataset
from fastens._engine.runner import map_row_chunks, run
from fastens._kernels.columns import summarize_columns
from fastens.boosting.base import Boosted
from fastens.boosting.checks import check_rounds, check_units, column_name, float_features
from fastens.boosting.componentwise.loop import Booster, Components
from fastens.boosting.losses import Floats, LogLoss, SquaredError, mean_one


class Componentwise(Boosted):
    """A subclass supplies the components."""

    _path: Any  # The `Path` of those components.

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.cv = cv
        self.n_jobs = n_jobs

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in training loss."""
        check_is_fitted(self)
        by_feature = self._path.importances(
            np.maximum(-np.diff(self.train_loss_), 0), self.n_features_in_
        )
        return by_feature / (by_feature.sum() or 1.0)

    @abstractmethod
    def _components(self, X: Floats, weights: Floats | None) -> Components: ...

    @abstractmethod
    def _describe(self) -> None:
        """Set the fitted attributes that belong to the kind of component."""

    def _features(self, X: Any, reset: bool) -> Floats:
        return float_features(self, X, reset)

    def _boost(self, data: Dataset, offset: Floats | None) -> None:
        n_rounds, rate = check_rounds(self.n_estimators, self.learning_rate)
        loss = LogLoss if is_classifier(self) else SquaredError
        components = self._components(data.X, data.weights)
        booster = Booster(components, loss, rate, None if offset is None else offset[:, 0])
        if self.cv is not None:
            folds = [(fold.rows, fold.held_out, n_rounds) for fold in self._folds(data)]
            losses = run(booster.held_out_losses, data, folds, n_jobs=self.n_jobs, unit="fold")
            self.cv_loss_ = np.array(losses)
            n_rounds = int(self.cv_loss_.sum(axis=0).argmin())
        (fit,) = run(booster.fit, data, [n_rounds], n_jobs=self.n_jobs, unit="fit")
        self._constant, self._path = fit.constant, fit.path
        self.n_estimators_ = len(fit.losses) - 1
        self.train_loss_ = fit.losses
        self.selected_ = self._path.selected
        self._mean_effects = self._path.mean_effects(data.X, mean_one(data.weights))  # For SHAP.
        self._describe()

    def _summarize(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Each column's least, greatest and mean value. As in mboost, weights play no part."""
        lows, highs, sums = X[0].copy(), X[0].copy(), np.zeros(X.shape[1])
        summarize_columns(X, lows, highs, sums)
        for j, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            check_units(column_name(self, j), low, high)
        return lows, highs, np.clip(sums / len(X), lows, highs)  # A constant keeps its value.

    def _total(self, X: Floats) -> Floats:
        return (self._constant + map_row_chunks(self._path.total, X, self.n_jobs))[:, None]

    def _stages(self, X: Floats) -> Iterator[Floats]:
        scores = np.full(len(X), self._constant)
        for increment in self._path.increments(X):
            scores = scores + increment
            yield scores[:, None]
