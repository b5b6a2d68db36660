"""Pictures of ensembles and their scores. Each function takes `ax=` and returns it."""

from fastens.plots.backtest import plot_backtest
from fastens.plots.boosting import plot_coefficient_paths, plot_partial_effects, plot_risk
from fastens.plots.diagnostics import plot_audit, plot_bias_variance, plot_importances, plot_search
from fastens.plots.members import plot_decision_surface, plot_score_by_members
from fastens.plots.overlap import plot_concurrency, plot_folds, plot_uniqueness
from fastens.plots.shap import plot_shap_summary
from fastens.plots.theory import plot_bagging_accuracy, plot_bagging_std

__all__ = [
    "plot_audit",
    "plot_backtest",
    "plot_bagging_accuracy",
    "plot_bagging_std",
    "plot_bias_variance",
    "plot_coefficient_paths",
    "plot_concurrency",
    "plot_decision_surface",
    "plot_folds",
    "plot_importances",
    "plot_partial_effects",
    "plot_risk",
    "plot_score_by_members",
    "plot_search",
    "plot_shap_summary",
    "plot_uniqueness",
]
