"""`GradientBoostingRegressor` and `GradientBoostingClassifier`."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from fastens._checks.seeds import root_seed
from fastens._kernels.gradient.state import HUBER, POISSON, QUANTILE
from fastens._threads.pool import thread_count
from fastens.boosting.base import BoostedClassifier, BoostedRegressor
from fastens.boosting.gradient.base import BoostedTrees
from fastens.boosting.gradient.descent import Descent, Sample
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.recipe import choose_recipe
from fastens.boosting.gradient.settings import check_trees_can_split, left_alone, resolve
from fastens.boosting.gradient.training import Training
from fastens.boosting.losses import Floats
from fastens.tree.bins import MAX_BINS
from fastens.tree.class_weights import weigh_classes
from fastens.tree.constraints import read_constraints
from fastens.tree.features import level_counts

_PARAMETERS = """
    The values given below for "auto" hold without spans. With spans and `max_samples="auto"`,
    pilot fits on held-out blocks of time choose all the settings that are "auto" instead, and how
    far to shrink the scores toward the base rate.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        Number of rounds; with `cv`, the most that may be chosen. "auto" is 100.{own}
    learning_rate : float or "auto", default="auto"
        Share of each tree's step that is taken. "auto" is 0.1.
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves in a tree, which always splits the leaf that gains most. "auto" is 31,
        and None is the limit of 65,536.
    max_depth : int, optional
        The most splits between a tree's root and a leaf.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest distinct rows of a round in a leaf: a count, or a fraction of all the rows.
        "auto" is 20.
    l2_regularization : float or "auto", default="auto"
        Penalty on the leaves' values, for weights of mean 1. "auto" is 0.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        How many of a tree's features are drawn and searched at each split. "auto" is all.
    max_features_per_tree : int, float, "sqrt" or "log2", optional
        How many features are drawn for each round (LightGBM's `colsample_bytree`). Unlike
        `max_features`, it cuts a round's time in proportion.
    max_samples : int, float, "uniqueness", None or "auto", default="auto"
        Rows drawn for each round: a count, a fraction, or the labels' mean uniqueness. The draws
        are sequential with spans, and without replacement otherwise. "auto" is all rows, and
        the bags that pilots choose are drawn without replacement.
    random_thresholds : bool or "auto", default="auto"
        Try one random threshold a feature at each split (LightGBM's `extra_trees`). "auto" is
        False.
    max_bins : int, default=255
        Bins a feature, from 2 to 255.
    categorical_features : "from_dtype", None, or list of names, positions or marks
        The features that are split into sets of levels. By default, a frame's categorical ones.
    monotonic_cst : dict or array-like of -1, 0 and 1, optional
        For each feature, or by name, whether predictions may only fall (-1) or rise (1) with it.
    cv : int, splitter or iterable of (train, test) positions, optional
        Choose the number of rounds with the least held-out loss, then fit on all rows. The
        folds are purged when `fit` gets spans.
    n_iter_no_change : int, None or "auto", default="auto"
        With `cv`, stop once the held-out loss has not fallen for this many rounds. "auto" is
        20, and None tries every round.
    n_jobs : int, optional
        Threads for one fit and for prediction; all cores by default. It changes no result.
    random_state : int, RandomState or Generator, optional
        Fixes the draws of rows, features and thresholds. With none of those, there is no chance.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    n_estimators_ : int
        Rounds in the model. Cross-validation may choose 0.
    train_loss_ : ndarray of shape (n_estimators_ + 1,)
        Weighted mean training loss, from before the first round. With bags, on each round's bag.
    cv_loss_ : ndarray of shape (n_folds, rounds tried + 1)
        Each fold's weighted mean held-out loss. Only with `cv`.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the splits' gains.
    max_samples_ : int
        Rows drawn for each round.
    bag_rule_ : {{"held-out blocks", "uniqueness", "all rows", "given"}}
        Where that number came from. "uniqueness" means too little history to hold out blocks.
    shrinkage_ : float
        The factor on the trees' values. `train_loss_` and `cv_loss_` are from before it.
    learning_rate_, max_leaf_nodes_, min_samples_leaf_, l2_regularization_, max_features_, \
random_thresholds_
        The values that were used.

    Examples
    --------"""

_REPORTED = (
    *("learning_rate", "max_leaf_nodes", "min_samples_leaf"),
    *("l2_regularization", "max_features", "random_thresholds"),
    *("bag_rule", "shrinkage"),
)


class _GradientBoosting(BoostedTrees):
    monotonic_cst: Any
    random_state: Any

    @abstractmethod
    def _objective(self, y: Floats) -> Objective: ...

    def _training(self, sample: Sample) -> Training:
        objective = self._objective(sample.data.y)
        directions = read_constraints(self.monotonic_cst, self).astype(np.int64)
        if directions.any() and objective.n_outputs > 1:
            raise ValueError(
                f"monotonic_cst needs a regression or two classes, but y has {objective.n_outputs}"
            )
        return Training(
            sample,
            replace(objective, directions=directions),
            resolve(self, sample.data),
            root_seed(self.random_state),
            thread_count(self.n_jobs),
            level_counts(self),
        )

    def _adapted(self, training: Training) -> Training:
        data, free = training.sample.data, left_alone(self)
        if data.spans is not None and "max_samples" in free:
            training = replace(
                training, settings=choose_recipe(training, free, self.cv is not None)
            )
        check_trees_can_split(training.settings, data)
        return training

    def _describe(self, training: Training, descent: Descent) -> None:
        self.max_samples_ = descent.bag_size
        for name in _REPORTED:
            setattr(self, f"{name}_", getattr(training.settings, name))


class GradientBoostingRegressor(_GradientBoosting, BoostedRegressor):
    __doc__ = (
        """Gradient-boosted trees for a numeric target. X may hold NaN and categories.
"""
        + _PARAMETERS.format(
            own="""
    loss : {"squared_error", "absolute_error", "huber", "quantile", "poisson"}
        What is minimised; "squared_error" by default. "poisson" models the mean's logarithm.
    quantile : float, optional
        Between 0 and 1. For "quantile", the one to predict. For "huber", the share of the
        residuals whose loss is squared, 0.9 by default."""
        )
        + """
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, noise=1, random_state=0)
    >>> model = GradientBoostingRegressor().fit(X[:1000], y[:1000])
    >>> model.score(X[1000:], y[1000:]) > 0.85
    True
    """
    )

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | float | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: int | float | str | None = "auto",
        max_features_per_tree: int | float | str | None = None,
        max_samples: int | float | str | None = "auto",
        random_thresholds: bool | str = "auto",
        max_bins: int = MAX_BINS,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        cv: Any = None,
        n_iter_no_change: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_samples = max_samples
        self.random_thresholds = random_thresholds
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.cv = cv
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, y: Floats) -> Objective:
        objective = Objective.for_numbers(self.loss, self.quantile, y)
        if self.quantile is not None and objective.loss not in (HUBER, QUANTILE):
            # No error, since a search may try several losses with one quantile.
            warnings.warn(
                f"quantile={self.quantile} has no effect with loss={self.loss!r}; to predict that "
                "quantile, set loss='quantile'",
                stacklevel=6,
            )
        self._log_link = objective.loss == POISSON
        return objective


class GradientBoostingClassifier(_GradientBoosting, BoostedClassifier):
    __doc__ = (
        """Gradient-boosted trees for two or more classes. X may hold NaN and categories.

    It minimises the log loss. From three classes on, a round grows one tree for each.
"""
        + _PARAMETERS.format(
            own="""
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights. "balanced" gives every class the same total weight."""
        )
        + """
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GradientBoostingClassifier(cv=3).fit(X, y)
    >>> model.predict(X[[0, 60, 120]]).tolist(), model.n_estimators_ < 100
    ([0, 1, 2], True)
    """
    )

    _multi_class = True

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        class_weight: Any = None,
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | float | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: int | float | str | None = "auto",
        max_features_per_tree: int | float | str | None = None,
        max_samples: int | float | str | None = "auto",
        random_thresholds: bool | str = "auto",
        max_bins: int = MAX_BINS,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        cv: Any = None,
        n_iter_no_change: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.class_weight = class_weight
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.max_samples = max_samples
        self.random_thresholds = random_thresholds
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.cv = cv
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, y: Floats) -> Objective:
        return Objective.for_classes(len(self.classes_))

    def _training(self, sample: Sample) -> Training:
        data = sample.data
        if self.class_weight is None:
            return super()._training(sample)
        weights, balance = weigh_classes(
            self.class_weight, ["balanced"], self.classes_, data.y.astype(np.intp), data.weights
        )
        return replace(super()._training(sample.with_data(weights=weights)), balance=balance)
