"""Boosting: AdaBoost, component-wise boosting as in mboost, and gradient-boosted trees."""
