"""The classes that a file may name. The names belong to the format, wherever the classes move."""

import inspect
from functools import cache

from sklearn import linear_model, model_selection, preprocessing
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC, LinearSVR

from fastens.bagging import estimators as bagging
from fastens.bagging import extra_trees, forest
from fastens.boosting.adaboost import estimators as adaboost
from fastens.boosting.componentwise import lines, splines
from fastens.boosting.componentwise import models as componentwise
from fastens.boosting.gradient import estimators as gradient
from fastens.boosting.gradient import tree_boost
from fastens.combining import averaging, ridge, stacking
from fastens.evaluation.search import PurgedSearchCV
from fastens.learners.mixture import GaussianMixtureClassifier
from fastens.resampling.purged import CombinatorialPurgedKFold, PurgedKFold
from fastens.resampling.rolling import RollingSplit
from fastens.tree import estimators as trees
from fastens.tree.ensemble import TreeEnsemble

# Each of these modules has a classifier and a regressor by that name.
_PAIRS = {
    "AdaBoost": adaboost,
    "AutoRidge": ridge,
    "Bagging": bagging,
    "DecisionTree": trees,
    "ExtraTrees": extra_trees,
    "GAMBoost": componentwise,
    "GLMBoost": componentwise,
    "GradientBoosting": gradient,
    "RandomForest": forest,
    "Stacking": stacking,
    "TreeBoost": tree_boost,
    "WeightedAverage": averaging,
}
_LINEAR = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "OrthogonalMatchingPursuit"),
    *("BayesianRidge", "ARDRegression", "HuberRegressor", "QuantileRegressor", "SGDRegressor"),
    *("TheilSenRegressor", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV"),
    *("SGDClassifier", "Perceptron"),
)
_SCALERS = "StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler", "QuantileTransformer"
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "TimeSeriesSplit", "ShuffleSplit"),
    "StratifiedShuffleSplit",
)

# Saved as their parameters and all their other attributes.
OUR_ESTIMATORS: dict[str, type] = {
    **{
        name + task: getattr(module, name + task)
        for name, module in _PAIRS.items()
        for task in ("Classifier", "Regressor")
    },
    "GaussianMixtureClassifier": GaussianMixtureClassifier,
    "PurgedSearchCV": PurgedSearchCV,
}
# Saved as their attributes alone.
PARTS: dict[str, type] = {
    "LinePath": lines.LinePath,
    "SplinePath": splines.SplinePath,
    "Splines": splines.Splines,
    "TreeEnsemble": TreeEnsemble,
}
# Saved as their parameters and public attributes.
OTHER_ESTIMATORS: dict[str, type] = {
    f"sklearn.{kind.__name__}": kind
    for kind in (
        *(getattr(linear_model, name) for name in _LINEAR),
        *(getattr(preprocessing, name) for name in _SCALERS),
        *(LinearSVC, LinearSVR, SimpleImputer, MissingIndicator, DummyClassifier, DummyRegressor),
        *(GaussianMixture, Pipeline, FrozenEstimator),
    )
}
# Saved as their parameters alone.
SPLITTERS: dict[str, type] = {
    "PurgedKFold": PurgedKFold,
    "CombinatorialPurgedKFold": CombinatorialPurgedKFold,
    "RollingSplit": RollingSplit,
    **{f"sklearn.{name}": getattr(model_selection, name) for name in _SPLITTERS},
}

CLASSES = OUR_ESTIMATORS | PARTS | OTHER_ESTIMATORS | SPLITTERS
NAMES = {kind: name for name, kind in CLASSES.items()}


@cache
def parameter_defaults(kind: type) -> dict[str, object]:
    """The arguments that a file may give the constructor, with their defaults."""
    if NAMES[kind] in PARTS:
        return {}
    parameters = inspect.signature(kind).parameters
    # A Pipeline with `memory` would unpickle from that folder when it is next fitted.
    return {name: each.default for name, each in parameters.items() if name != "memory"}
