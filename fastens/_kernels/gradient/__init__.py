"""Gradient boosting of trees on byte codes. `state.py` names the parts, and `rounds.py` leads."""
