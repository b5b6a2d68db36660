"""Measures the tables of what-helps.md and writes them into it: `python docs/what_helps.py`."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fastens
from fastens.datasets import load_ecb_panel

PAGE = Path(__file__).with_name("what-helps.md")
HORIZON, PERSISTENCE, N_FEATURES = 20, 0.97, 9
N_HISTORIES, N_DAYS = 10, 2500

FULL = {"max_samples": None, "max_features": None, "sampler": "uniform"}
RECIPES = {
    "one tree": FULL | {"n_estimators": 1, "bootstrap": False},
    "full bags": FULL,
    "full sequential bags": FULL | {"sampler": "sequential"},
    "full bags, a third of the features a node": FULL | {"max_features": 1 / 3},
    '`"uniqueness"` bags': FULL | {"max_samples": "uniqueness"},
    "the defaults": {},
}
MODELS = {
    "forest, full bags": partial(fastens.RandomForestRegressor, max_samples=None),
    'forest, `"uniqueness"`': partial(fastens.RandomForestRegressor, max_samples="uniqueness"),
    "default forest": fastens.RandomForestRegressor,
    "default booster": fastens.GradientBoostingRegressor,
    "default average": fastens.WeightedAverageRegressor,
}
MARKETS = {  # Days, assets, and the strength of the drift.
    "no signal": (1_500, 1, 0),
    "one asset": (1_500, 1, 0.15),
    "30 assets, 200 days": (200, 30, 0.15),
}


def simulate(n_days, n_assets, strength, seed):
    """Slow features, three of which set each day's drift, the next 20 days' return, and spans."""
    generator = np.random.default_rng(seed)
    shocks = generator.normal(size=(200 + n_days + HORIZON, n_assets, N_FEATURES))
    X = lfilter([np.sqrt(1 - PERSISTENCE**2)], [1, -PERSISTENCE], shocks, axis=0)[200:]
    drift = strength * (X[..., 0] + np.sign(X[..., 1]) + X[..., 0] * X[..., 2])
    price = np.cumsum(drift + generator.normal(size=drift.shape), axis=0)
    y = (price[HORIZON:] - price[:-HORIZON]).ravel() / np.sqrt(HORIZON)
    starts = np.arange(n_days).repeat(n_assets)
    return X[:n_days].reshape(-1, N_FEATURES), y, fastens.Spans(starts, starts + HORIZON)


def histories_and_test_rows(n_days, n_assets, strength):
    histories = [simulate(n_days, n_assets, strength, seed + 1) for seed in range(N_HISTORIES)]
    return histories, *simulate(1, 2_000, strength, seed=0)[:2]


def with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.3f}"


def markets_table():
    markets = [histories_and_test_rows(*market) for market in MARKETS.values()]
    yield "model", *MARKETS
    for name, make in MODELS.items():
        cells = []
        for histories, X_test, y_test in markets:
            models = [make(random_state=0).fit(X, y, spans=spans) for X, y, spans in histories]
            cells.append(with_error([model.score(X_test, y_test) for model in models]))
            if hasattr(models[0], "max_samples_"):
                cells[-1] += f" ({np.median([model.max_samples_ for model in models]):,.0f})"
        yield name, *cells


def variance_table():
    histories, X_test, y_test = histories_and_test_rows(*MARKETS["one asset"])
    yield "forest", "member variance", "member correlation", "ensemble variance", "held-out R²"
    for name, recipe in RECIPES.items():
        forests = (
            fastens.RandomForestRegressor(**recipe, random_state=seed).fit(X, y, spans=spans)
            for seed, (X, y, spans) in enumerate(histories)
        )
        # Histories x members x test rows.
        predicted = np.array([[tree.predict(X_test) for tree in forest] for forest in forests])
        scores = 1 - ((predicted.mean(axis=1) - y_test) ** 2).mean(axis=1) / y_test.var()
        straying = (predicted - predicted.mean(axis=(0, 1))).swapaxes(0, 1)
        members = straying.reshape(len(straying), -1)
        rho = f"{fastens.average_correlation(members).correlation:.3f}" if len(members) > 1 else ""
        variances = f"{members.var():.3f}", f"{members.mean(axis=0).var():.3f}"
        yield name, variances[0], rho, variances[1], with_error(scores)


def uniqueness_table():
    generator = np.random.default_rng(0)
    starts = np.arange(N_DAYS)
    labels = {
        "20 days each": fastens.Spans(starts, starts + HORIZON),
        "1 to 40 days": fastens.Spans(starts, starts + generator.integers(1, 41, N_DAYS)),
        "six currencies": load_ecb_panel().spans,
    }
    yield "labels", "bag", "draws", "uniform", "sequential", "gain"
    for name, spans in labels.items():
        shares = {"full": 1, "a quarter": 0.25, '`"uniqueness"`': spans.uniqueness().mean()}
        for bag, share in shares.items():
            size = int(share * len(spans))
            uniform_bags = generator.integers(len(spans), size=(200, size))
            sequential_bags = fastens.sequential_bootstrap(spans, size, n_bags=200, random_state=0)
            uniform, sequential = (
                np.mean([spans[rows].uniqueness().mean() for rows in bags])
                for bags in (uniform_bags, sequential_bags)
            )
            gain = f"{sequential / uniform - 1:+.1%}"
            yield name, bag, f"{size:,}", f"{uniform:.4f}", f"{sequential:.4f}", gain


def write(table):
    """Replace the table that follows the comment with this function's name."""
    header, *rows = table()
    lines = [header, ["---"] * len(header), *rows]
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    print(text)
    mark = f"<!-- {table.__name__} -->\n\n"
    PAGE.write_text(re.sub(rf"{mark}(\|.*\n)*", mark + text, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    for table in markets_table, variance_table, uniqueness_table:
        write(table)
