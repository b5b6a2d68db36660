"""Boosting: AdaBoost with any learner, and gradient boosting of lines, splines or trees."""

from fastens.boosting.models import (
    GAMBoostClassifier,
    GAMBoostRegressor,
    GLMBoostClassifier,
    GLMBoostRegressor,
    TreeBoostClassifier,
    TreeBoostRegressor,
)

__all__ = [
    "GAMBoostClassifier",
    "GAMBoostRegressor",
    "GLMBoostClassifier",
    "GLMBoostRegressor",
    "TreeBoostClassifier",
    "TreeBoostRegressor",
]
