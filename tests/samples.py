"""Seeded data sets that several test modules share."""

import numpy as np

from fastens import Spans


def planted(n_rows=300, n_features=5, n_classes=2, seed=0):
    """Features, and labels that the first two of them decide up to noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    signal = X[:, 0] + 0.5 * X[:, 1] + 0.5 * rng.normal(size=n_rows)
    return X, np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)


def fixed_spans(n_rows, length):
    return Spans(np.arange(n_rows), np.arange(n_rows) + length)


def random_walk(n_rows, seed, signal=0.0, horizon=20):
    """Momentum features and the sign of the coming move, which `signal` makes predictable."""
    rng = np.random.default_rng(seed)
    history, total = 120, n_rows + 120 + horizon
    driver = np.convolve(rng.normal(size=total + 39), np.ones(40), "valid") / np.sqrt(40)
    price = np.cumsum(rng.normal(size=total) + signal * driver)
    now = np.arange(history, history + n_rows)
    momentum = [price[now] - price[now - lag] for lag in (10, 20, 40, 60, 90, 120)]
    y = (price[now + horizon] > price[now]).astype(int)
    return np.column_stack([*momentum, driver[now]]), y, fixed_spans(n_rows, horizon)
