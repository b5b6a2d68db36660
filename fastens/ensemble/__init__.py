"""Bagging, forests, weighted averages and stacking."""
