"""Gradient boosting of trees on byte codes. `rounds.py` leads, and `tasks.py` shares the work."""
