"""Fast, honest ensemble learning for labels that overlap in time."""

from importlib import import_module
from typing import Any

from fastens._version import __version__ as __version__

_HOMES = {
    "spans": "Spans",
    "resampling.sequential": "sequential_bootstrap",
    "resampling.purged": "PurgedKFold CombinatorialPurgedKFold",
    "resampling.rolling": "RollingSplit",
    "resampling.three_way": "three_way_split",
    "_engine.cluster": "use_dask",
    "theory": "binomial_tail bagging_classifier_accuracy plurality_accuracy min_estimators "
    "bagging_variance bagging_accuracy_grid bagging_std_grid average_correlation",
    "tree": "DecisionTreeClassifier DecisionTreeRegressor",
    "ensemble.bagging": "BaggingClassifier BaggingRegressor",
    "ensemble.mixture": "GaussianMixtureClassifier",
    "ensemble.forest": "RandomForestClassifier RandomForestRegressor load",
    "ensemble.combination": "combination_weights",
    "ensemble.averaging": "WeightedAverageClassifier WeightedAverageRegressor",
    "ensemble.stacking": "StackingClassifier StackingRegressor",
    "boosting.adaboost": "AdaBoostClassifier AdaBoostRegressor",
    "boosting": "GLMBoostClassifier GLMBoostRegressor GAMBoostClassifier GAMBoostRegressor "
    "TreeBoostClassifier TreeBoostRegressor",
    "evaluation.cross_validation": "cross_validate cross_val_predict",
    "evaluation.audit": "audit",
    "evaluation.bias_variance": "bias_variance",
    "evaluation.importance": "permutation_importance",
    "evaluation.backtest": "rolling_backtest summarize_backtest",
    "evaluation.comparison": "compare_ensembles",
    "compat.patching": "patch unpatch",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"fastens.{module}"), name)
    raise AttributeError(f"module 'fastens' has no attribute {name!r}")
