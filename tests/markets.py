"""Simulated assets with overlapping labels, and a signal of known strength."""

import numpy as np
from scipy.signal import lfilter

from fastens import Spans


def market(days, assets=1, horizon=20, strength=0.0, seed=0):
    """X, the coming return, and spans. Three of six slow features set each day's drift."""
    rng = np.random.default_rng(seed)
    X = lfilter([0.31], [1, -0.95], rng.normal(size=(days + horizon + 60, assets, 6)), axis=0)[60:]
    drift = X[..., 0] + np.abs(X[..., 1]) * np.sign(X[..., 2])
    level = np.cumsum(strength * drift + rng.normal(size=drift.shape), axis=0)
    start = np.repeat(np.arange(days), assets)
    y = (level[horizon:] - level[:-horizon]).ravel()
    return X[:days].reshape(-1, 6), y, Spans(start, start + horizon)


def fresh_rows(horizon=20, strength=0.0):
    """Labels of many other assets, which are nearly independent."""
    return market(2, 2_000, horizon, strength, seed=99)[:2]


def skill(predicted, actual, base):
    return 1 - np.mean((predicted - actual) ** 2) / np.mean((base - actual) ** 2)
