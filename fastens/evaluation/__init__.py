"""Cross-validation, backtests and diagnostics."""
