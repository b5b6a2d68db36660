"""Boosting of lines, splines or trees, as in R's mboost."""
