"""What `GradientBoosting` and `TreeBoost` share: one engine, whose result is a `TreeEnsemble`."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_TREE_FEATURES, MAX_TREE_ROWS
from fastens._checks.scalars import check_int
from fastens._data.dataset import Dataset
from fastens._engine.runner import progress_bar
from fastens.boosting.base import Boosted
from fastens.boosting.checks import warn_of_divergence
from fastens.boosting.gradient.descent import Descent, Sample
from fastens.boosting.gradient.training import Training
from fastens.boosting.losses import Floats
from fastens.resampling.pilot_blocks import HELD_OUT
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.features import check_features

MAX_SCORES = 2**31  # Rows x classes. A fit holds 18 bytes for each.


class BoostedTrees(Boosted):
    """A subclass supplies the recipe. A fitted model holds arrays, numbers and its ensemble."""

    _fits_partitions = True
    ensemble_: TreeEnsemble

    n_jobs: int | None

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the splits' gains."""
        check_is_fitted(self)
        features = np.concatenate([np.empty(0, int), *(t.features for t in self.ensemble_.trees)])
        totals = np.bincount(features, self._gains[: len(features)], self.n_features_in_)
        return totals / (totals.sum() or 1.0)

    @abstractmethod
    def _training(self, sample: Sample) -> Training:
        """Check the parameters, and say what is to be fitted."""

    def _adapted(self, training: Training) -> Training:
        """The same, with any settings that the data decides."""
        return training

    def _describe(self, training: Training, descent: Descent) -> None:
        """Set the fitted attributes that belong to the recipe."""

    def _features(self, X: Any, reset: bool) -> Any:
        return check_features(self, X, reset)

    def _boost(self, data: Dataset, offset: Floats | None) -> None:
        check_int("the number of rows", len(data), 1, MAX_TREE_ROWS)
        check_int("the number of features", self.n_features_in_, 1, MAX_TREE_FEATURES)
        check_int("the number of rows times classes", len(data) * self._width, 1, MAX_SCORES)
        training = self._adapted(self._training(Sample(data, offset)))
        n_rounds, verbose = training.settings.n_estimators, getattr(self, "verbose", 0)
        if self.cv is not None:
            folds = self._folds(training.sample.data)
            with progress_bar(n_rounds, "cv round", verbose) as progress:
                self.cv_loss_ = training.held_out_losses(folds, progress)
            n_rounds = int(np.nanargmin(self.cv_loss_.sum(axis=0)))
        with progress_bar(n_rounds, "round", verbose) as progress:
            descent = training.start()
            descent.advance(n_rounds, progress)
        if descent.diverged:
            warn_of_divergence(training.settings.learning_rate)
        self.ensemble_ = descent.grown.ensemble(descent.base, training.settings.shrinkage)
        self._gains = descent.grown.gains()
        self.n_estimators_ = descent.n_rounds
        self.train_loss_ = np.array(descent.losses)
        self._describe(training, descent)

    def _first(self, n_rounds: int) -> Self | None:
        """The model that `n_estimators=n_rounds` would give, if it is the start of this one."""
        if self.cv is not None or n_rounds > self.n_estimators_:
            return None
        if getattr(self, "bag_rule_", None) == HELD_OUT:  # The learning rate suits the rounds.
            return None
        whole, kept = self.ensemble_, slice(n_rounds * self._width)
        parts = {name: getattr(whole, name) for name in ("trees", "values", "columns")}
        model = copy.copy(self)
        model.ensemble_ = replace(whole, **{k: v and v[kept] for k, v in parts.items()})
        model.n_estimators = model.n_estimators_ = n_rounds
        model.train_loss_ = self.train_loss_[: n_rounds + 1]
        return model

    def _total(self, X: Any) -> Floats:
        return self.ensemble_.predict(X, self.n_jobs)

    def _stages(self, X: Any) -> Iterator[Floats]:
        return self.ensemble_.staged(X, self._width)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
