"""What theory says of an ensemble: the accuracy of a vote and the variance of an average."""

from fastens.theory.variance import average_correlation, bagging_std_grid, bagging_variance
from fastens.theory.votes import (
    bagging_accuracy_grid,
    bagging_classifier_accuracy,
    binomial_tail,
    min_estimators,
    plurality_accuracy,
)

__all__ = [
    "average_correlation",
    "bagging_accuracy_grid",
    "bagging_classifier_accuracy",
    "bagging_std_grid",
    "bagging_variance",
    "binomial_tail",
    "min_estimators",
    "plurality_accuracy",
]
