"""The tasks. `TUNING` shaped the defaults; `UNSEEN` was first scored once they were fixed.

Real data comes from the bundled ECB rates and from the files that skfolio and arch ship.
"""

from functools import partial
from importlib import import_module

import numpy as np
from scipy.signal import lfilter

from benchmarks.skill.markets import Task, market_task
from fastens.datasets import load_ecb_rates


def from_arch(name):
    return import_module(f"arch.data.{name}").load()


def from_skfolio(name):
    return getattr(import_module("skfolio.datasets"), f"load_{name}")()


def rates(currencies, target, horizon, *, base=None, days=slice(None), **options):
    level = np.log(load_ecb_rates(None)).iloc[days]
    if base is not None:
        level = level.sub(level[base], axis=0)
    return market_task(level[currencies.split()], target, horizon, **options)


def stocks(columns, days, target, horizon, **options):
    level = np.log(from_skfolio("sp500_dataset")).iloc[days, columns]
    return market_task(level, target, horizon, **options)


def prices(load, name, target, horizon, **options):
    return market_task(np.log(load(name).dropna()), target, horizon, **options)


def index_bars(name, target, horizon):
    """A stock index, with features from its daily range and volume too."""
    bars = from_arch(name)
    columns = np.log(bars.High / bars.Low), bars.Volume
    extra = [c.ewm(span=n).mean() / c.ewm(span=250).mean() for c in columns for n in (3, 20)]
    return market_task(np.log(bars[["Close"]]), target, horizon, extra=extra)


def monthly_factors(target, horizon):
    level = np.log1p(from_arch("frenchdata")[["Mkt-RF", "SMB", "HML"]] / 100).cumsum()
    return market_task(level.reset_index(drop=True), target, horizon, slow=60)


def drift_of(X, shape):
    """The part of tomorrow's move that the features foretell, before scaling."""
    a, b, c, d, e = np.moveaxis(X[..., :5], -1, 0)
    if shape == "linear":
        return a - 0.7 * b + 0.5 * c + 0.3 * d
    if shape == "regimes":
        return np.where(a > 0, b, -0.5 * b) + np.tanh(2 * c) + (d < -1)
    return np.cos(1.5 * a) + 0.8 * b * np.sign(c) + np.maximum(d, 0) - 0.3 * e**2


def simulated(days, assets, horizon, strength, shape, *, market=0.0, classes=False, seed=0):
    """Persistent features, a drift that depends on them, and heavy-tailed, shared shocks."""
    rng = np.random.default_rng([seed, days, assets])
    memory = np.resize([0.97, 0.9, 0.94], 12)
    total = days + horizon
    X = np.stack(
        [
            lfilter([(1 - m**2) ** 0.5], [1, -m], rng.normal(size=(total + 150, assets)), axis=0)
            for m in memory
        ],
        axis=-1,
    )[150:]
    shocks = rng.standard_t(5, (total, assets)) * 0.77 + market * rng.normal(size=(total, 1))
    level = np.cumsum(strength * drift_of(X, shape) + shocks, axis=0)
    y = (level[horizon:] - level[:-horizon]).ravel()
    start = np.repeat(np.arange(days), assets)
    y = (y > np.median(y)).astype(int) if classes else y
    return Task(X[:days].reshape(-1, len(memory)), y, start, start + horizon)


EARLY, LATE = slice(0, 4_000), slice(4_000, None)
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)

TUNING = {
    "dollar, turbulence, 15 days": partial(rates, "USD", "turbulence", 15),
    "yen, direction, 60 days": partial(rates, "JPY", "rises", 60),
    "rand, shock, 10 days": partial(rates, "ZAR", "shock", 10),
    "Nordic rates, range, 30 days": partial(rates, "SEK NOK", "range", 30),
    "eastern rates, calm, 20 days": partial(rates, "CZK HUF PLN", "calms", 20, days=EARLY),
    "dollar crosses, move, 120 days": partial(
        rates, "GBP AUD CAD JPY", "move", 120, base="USD", every=3
    ),
    "Danish peg, move, 10 days": partial(rates, "DKK", "move", 10),
    "S&P 500 bars, turbulence, 10 days": partial(index_bars, "sp500", "turbulence", 10),
    "S&P 500 bars, barrier, 20 days": partial(index_bars, "sp500", "barrier", 20),
    "oil, raw turbulence, 40 days": partial(prices, from_arch, "wti", "raw turbulence", 40),
    "early stocks, turbulence, 20 days": partial(stocks, EVEN, EARLY, "turbulence", 20, every=3),
    "early stocks, rank, 10 days": partial(stocks, ODD, EARLY, "rank", 10, every=3),
    "monthly factors, turbulence, 6 months": partial(monthly_factors, "turbulence", 6),
    "simulated, 1 asset, clean": partial(simulated, 6_000, 1, 5, 2.0, "curved"),
    "simulated, 10 assets, noise": partial(simulated, 1_000, 10, 40, 0, "linear", market=0.7),
    "simulated, 80 assets, wide": partial(simulated, 400, 80, 15, 0.15, "curved"),
    "simulated, 500 assets, wide": partial(
        simulated, 90, 500, 5, 0.2, "regimes", market=0.2, classes=True
    ),
}
UNSEEN = {
    "pound, turbulence, 25 days": partial(rates, "GBP", "turbulence", 25),
    "franc, direction, 90 days": partial(rates, "CHF", "rises", 90),
    "won, shock, 15 days": partial(rates, "KRW", "shock", 15, base="USD"),
    "Pacific rates, range, 10 days": partial(rates, "AUD NZD SGD", "range", 10, days=LATE),
    "Canadian dollar, calm, 40 days": partial(rates, "CAD", "calms", 40, base="USD"),
    "Hong Kong peg, move, 20 days": partial(rates, "HKD", "move", 20, base="USD"),
    "Nasdaq bars, turbulence, 20 days": partial(index_bars, "nasdaq", "turbulence", 20),
    "Nasdaq bars, drawdown, 10 days": partial(index_bars, "nasdaq", "drawdown", 10),
    "oil, barrier, 30 days": partial(prices, from_arch, "wti", "barrier", 30),
    "VIX, move, 10 days": partial(prices, from_arch, "vix", "move", 10, slow=60),
    "late stocks, raw turbulence, 15 days": partial(
        stocks, ODD, LATE, "raw turbulence", 15, every=3
    ),
    "late stocks, beats, 60 days": partial(stocks, EVEN, LATE, "beats", 60, every=4),
    "factor funds, shock, 10 days": partial(prices, from_skfolio, "factors_dataset", "shock", 10),
    "simulated, 1 asset, clean classes": partial(
        simulated, 7_000, 1, 8, 2.5, "regimes", classes=True
    ),
    "simulated, 5 assets, linear": partial(simulated, 1_500, 5, 20, 0.1, "linear", market=0.5),
    "simulated, 150 assets, wide": partial(simulated, 250, 150, 10, 0.15, "regimes", market=0.2),
    "simulated, 1,000 assets, wide": partial(simulated, 60, 1_000, 4, 0.2, "curved"),
}


def is_real(name):
    return not name.startswith("simulated")


def is_wide_or_clean(name):
    return not is_real(name) and ("wide" in name or "clean" in name)
