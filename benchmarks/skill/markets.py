"""Turns a table of prices into a forecasting task: trailing features and a forward label."""

from typing import NamedTuple

import numpy as np
import pandas as pd

FLOOR = 1e-6  # Keeps the logarithm of a flat stretch finite.
CLASS_TARGETS = {"rises", "calms", "shock", "barrier", "beats"}


class Task(NamedTuple):
    """Rows in order of time. Integer y means two classes. Spans are counted in bars."""

    X: np.ndarray
    y: np.ndarray
    start: np.ndarray
    end: np.ndarray


def typical_move(moves, halflife):
    return moves.abs().ewm(halflife=halflife, min_periods=halflife).mean() + FLOOR


def trailing_features(level, slow):
    """What a chartist knows at each bar, in units of the series' usual move."""
    moves = level.diff()
    usual = typical_move(moves, slow)
    features = [np.log(typical_move(moves, halflife) / usual) for halflife in (2, 6, 15, 40)]
    features += [np.log(usual), moves / usual]
    for bars in 4, 15, 50, slow:
        features.append((level - level.ewm(span=bars).mean()) / usual / bars**0.5)
    features.append((level - level.rolling(slow).max()) / usual)
    features.append((level - level.rolling(30).min()) / usual)
    features.append((moves > 0).rolling(14).mean())
    features.append(typical_move(moves.clip(upper=0), 10) / typical_move(moves, 10))
    features.append(moves.abs().rolling(30).max() / usual)
    if level.shape[1] > 1:
        features += [0 * level + features[i].mean(axis=1).to_numpy()[:, None] for i in (1, 8)]
        features.append(features[9].rank(axis=1, pct=True))
    return features, usual


def first_touch(paths, width):
    """Whether the upper barrier is touched first, and after how many bars the label ends."""
    touched = np.abs(paths) >= width
    touched[-1] = True
    step = touched.argmax(axis=0)
    return np.take_along_axis(paths, step[None], axis=0)[0] > 0, step + 1


def forward_label(level, usual, target, horizon):
    """The label of each bar and column, and how many bars it takes to be known."""
    paths = np.stack([(level.shift(-k) - level) / usual for k in range(1, horizon + 1)])
    steps = np.abs(np.diff(paths, axis=0, prepend=0))
    last, scale, length = paths[-1], horizon**0.5, horizon
    if target == "barrier":
        y, length = first_touch(paths, scale)
    else:
        recent = (typical_move(level.diff(), 40) / usual).to_numpy()
        y = {
            "turbulence": np.log(steps.mean(axis=0) + 0.05),
            "raw turbulence": steps.mean(axis=0) * usual.to_numpy(),
            "range": np.log(np.ptp(paths, axis=0) / scale + 0.05),
            "drawdown": np.maximum(-paths.min(axis=0), 0) / scale,
            "move": last / scale,
            "rank": pd.DataFrame(last).rank(axis=1, pct=True).to_numpy(),
            "rises": last > 0,
            "beats": last > np.median(last, axis=1, keepdims=True),
            "calms": steps.mean(axis=0) < recent,
            "shock": steps.max(axis=0) > 3.5,
        }[target]
    return np.where(np.isnan(paths).any(axis=0), np.nan, y), np.broadcast_to(length, last.shape)


def market_task(level, target, horizon, *, slow=120, every=1, extra=()):
    """A row for every `every`th bar and each column of `level`, which holds log prices."""
    features, usual = trailing_features(level, slow)
    y, length = forward_label(level, usual, target, horizon)
    X = np.stack([np.asarray(table, float).reshape(y.shape) for table in [*features, *extra]], -1)
    start = np.broadcast_to(np.arange(len(level))[:, None], y.shape)
    keep = np.isfinite(X).all(axis=-1) & np.isfinite(y) & (start % every == 0)
    kind = int if target in CLASS_TARGETS else float
    return Task(X[keep], y[keep].astype(kind), start[keep], (start + length)[keep])
