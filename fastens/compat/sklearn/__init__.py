"""scikit-learn's ensembles, fitted by fastens where it can. `patch` installs them."""

from fastens.compat.sklearn.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastens.compat.sklearn.bagging import BaggingClassifier, BaggingRegressor
from fastens.compat.sklearn.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastens.compat.sklearn.gradient import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
