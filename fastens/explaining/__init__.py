"""SHAP values: each feature's part in each prediction."""
