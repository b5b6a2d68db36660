"""TreeBoost: mboost's recipe of shallow least-squares trees, on the gradient boosting engine."""

from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier

from fastens._kernels.gradient.state import BINOMIAL, SQUARED
from fastens._threads.pool import thread_count
from fastens.boosting.base import BoostedClassifier, BoostedRegressor
from fastens.boosting.gradient.base import BoostedTrees
from fastens.boosting.gradient.descent import Sample
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.settings import tree_settings
from fastens.boosting.gradient.training import Training
from fastens.boosting.losses import LogLoss
from fastens.boosting.mboost_docs import documented
from fastens.tree.bins import MAX_BINS


class _TreeBoost(BoostedTrees):
    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        *,
        max_depth: int = 2,
        min_samples_leaf: int | float = 1,
        max_bins: int = MAX_BINS,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_bins = max_bins
        self.cv = cv
        self.n_jobs = n_jobs

    def _training(self, sample: Sample) -> Training:
        """A leaf takes its residuals' mean as it is, where Newton's method would scale it."""
        loss, scale = (BINOMIAL, LogLoss.step_scale) if is_classifier(self) else (SQUARED, 1.0)
        settings = replace(
            tree_settings(self.__dict__, sample.data), newton=False, step_scale=scale
        )
        return Training(sample, Objective(loss), settings, 0, thread_count(self.n_jobs))


_documented = documented(
    parameters="""
    max_depth : int, default=2
        Depth of each tree, and so the most features that interact.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf: a count, or a fraction of the rows.
    max_bins : int, default=255
        Bins a feature."""
)


@_documented
class TreeBoostRegressor(_TreeBoost, BoostedRegressor):
    """A sum of shallow trees, boosted on squared error (mboost's `blackboost`). Accepts NaN."""


@_documented
class TreeBoostClassifier(_TreeBoost, BoostedClassifier):
    """Two classes' log-odds as a sum of shallow trees (mboost's `blackboost`). Accepts NaN."""
