"""Boosting of lines or splines, as in R's mboost."""
