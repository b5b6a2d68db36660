"""Gradient boosting of trees: the one loop behind `GradientBoosting` and `TreeBoost`."""
