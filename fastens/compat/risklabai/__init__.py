"""RiskLabAI's ensemble package, sample weights and purged folds, in one flat module."""

from fastens.compat.risklabai.ensemble import (
    BaggingClassifierAccuracy,
    bagging_classifier_accuracy,
    calculate_bootstrap_accuracy,
    plot_bootstrap_accuracy_distribution,
)
from fastens.compat.risklabai.validation import PurgedKFold
from fastens.compat.risklabai.weights import (
    calculate_average_uniqueness,
    calculate_time_decay,
    expand_label_for_meta_labeling,
    sample_weight_absolute_return_meta_labeling,
    sequential_bootstrap,
)

__all__ = [
    "BaggingClassifierAccuracy",
    "PurgedKFold",
    "bagging_classifier_accuracy",
    "calculate_average_uniqueness",
    "calculate_bootstrap_accuracy",
    "calculate_time_decay",
    "expand_label_for_meta_labeling",
    "plot_bootstrap_accuracy_distribution",
    "sample_weight_absolute_return_meta_labeling",
    "sequential_bootstrap",
]
