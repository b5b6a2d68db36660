"""Histogram decision trees: bins, the grower, packed prediction and export."""

from fastens.tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]
