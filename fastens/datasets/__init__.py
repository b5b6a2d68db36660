"""Real data that ships with fastens, for examples and trials."""

from fastens.datasets.ecb import load_ecb_panel, load_ecb_rates

__all__ = ["load_ecb_panel", "load_ecb_rates"]
