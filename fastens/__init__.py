"""Fast, honest ensemble learning for labels that overlap in time."""

from typing import TYPE_CHECKING

from fastens._version import __version__ as __version__

# Editors and type checkers read these imports. At run time, each happens when its name is used.
if TYPE_CHECKING:
    from fastens import datasets as datasets
    from fastens import plots as plots
    from fastens._engine.cluster import use_dask
    from fastens.bagging.estimators import BaggingClassifier, BaggingRegressor
    from fastens.bagging.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
    from fastens.bagging.forest import RandomForestClassifier, RandomForestRegressor
    from fastens.boosting.adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
    from fastens.boosting.componentwise.models import (
        GAMBoostClassifier,
        GAMBoostRegressor,
        GLMBoostClassifier,
        GLMBoostRegressor,
    )
    from fastens.boosting.gradient.estimators import (
        GradientBoostingClassifier,
        GradientBoostingRegressor,
    )
    from fastens.boosting.gradient.tree_boost import TreeBoostClassifier, TreeBoostRegressor
    from fastens.combining.averaging import WeightedAverageClassifier, WeightedAverageRegressor
    from fastens.combining.combination import combination_weights
    from fastens.combining.stacking import StackingClassifier, StackingRegressor
    from fastens.compat.patching import patch, unpatch
    from fastens.evaluation.audit import audit
    from fastens.evaluation.backtest import rolling_backtest
    from fastens.evaluation.bias_variance import bias_variance
    from fastens.evaluation.comparison import compare_ensembles
    from fastens.evaluation.cross_validation import (
        cross_val_paths,
        cross_val_predict,
        cross_validate,
    )
    from fastens.evaluation.forecast_tables import compare_forecasts, summarize_backtest
    from fastens.evaluation.importance import permutation_importance
    from fastens.evaluation.search import PurgedSearchCV
    from fastens.explaining.values import shap_values
    from fastens.io.model_file import load
    from fastens.learners.mixture import GaussianMixtureClassifier
    from fastens.resampling.purged import CombinatorialPurgedKFold, PurgedKFold
    from fastens.resampling.rolling import RollingSplit
    from fastens.resampling.sequential import sequential_bootstrap
    from fastens.resampling.three_way import three_way_split
    from fastens.spans import Spans
    from fastens.theory import (
        average_correlation,
        bagging_accuracy_grid,
        bagging_classifier_accuracy,
        bagging_std_grid,
        bagging_variance,
        binomial_tail,
        min_estimators,
        plurality_accuracy,
    )
    from fastens.tree import DecisionTreeClassifier, DecisionTreeRegressor
else:
    from fastens._first_use import import_on_first_use

    __getattr__, __dir__ = import_on_first_use(globals())

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "CombinatorialPurgedKFold",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GAMBoostClassifier",
    "GAMBoostRegressor",
    "GLMBoostClassifier",
    "GLMBoostRegressor",
    "GaussianMixtureClassifier",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "PurgedKFold",
    "PurgedSearchCV",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RollingSplit",
    "Spans",
    "StackingClassifier",
    "StackingRegressor",
    "TreeBoostClassifier",
    "TreeBoostRegressor",
    "WeightedAverageClassifier",
    "WeightedAverageRegressor",
    "audit",
    "average_correlation",
    "bagging_accuracy_grid",
    "bagging_classifier_accuracy",
    "bagging_std_grid",
    "bagging_variance",
    "bias_variance",
    "binomial_tail",
    "combination_weights",
    "compare_ensembles",
    "compare_forecasts",
    "cross_val_paths",
    "cross_val_predict",
    "cross_validate",
    "load",
    "min_estimators",
    "patch",
    "permutation_importance",
    "plurality_accuracy",
    "rolling_backtest",
    "sequential_bootstrap",
    "shap_values",
    "summarize_backtest",
    "three_way_split",
    "unpatch",
    "use_dask",
]
