"""Weighted averages and stacks of different models."""
