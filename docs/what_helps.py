"""Measures the tables of what-helps.md and writes them into it: `python docs/what_helps.py`."""

import re
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fastens
from fastens.datasets import load_ecb_panel

PAGE = Path(__file__).with_name("what-helps.md")
HORIZON, PERSISTENCE, N_FEATURES = 20, 0.97, 9
N_HISTORIES, N_DAYS, N_MEMBERS = 40, 2500, 100

BAGGING = {"n_estimators": N_MEMBERS, "max_features": None, "sampler": "uniform"}
RECIPES = {
    "one tree": BAGGING | {"n_estimators": 1, "bootstrap": False},
    "bagging": BAGGING,
    "bagging, a third of the features a node": BAGGING | {"max_features": 1 / 3},
    "bagging, sequential": BAGGING | {"sampler": "sequential"},
    "bagging, small bags": BAGGING | {"max_samples": "uniqueness"},
    "bagging, small sequential bags": BAGGING
    | {"sampler": "sequential", "max_samples": "uniqueness"},
    "all three": BAGGING
    | {"max_features": 1 / 3, "sampler": "sequential", "max_samples": "uniqueness"},
}


def simulate(n_days, seed):
    """Slow features, three of which set each day's drift, and the next 20 days' return."""
    generator = np.random.default_rng(seed)
    shocks = generator.normal(size=(200 + n_days + HORIZON, N_FEATURES))
    X = lfilter([np.sqrt(1 - PERSISTENCE**2)], [1, -PERSISTENCE], shocks, axis=0)[200:]
    drift = 0.1 * (X[:, 0] + np.sign(X[:, 1]) + X[:, 0] * X[:, 2])
    price = np.cumsum(drift + generator.normal(size=len(X)))
    return X[:n_days], (price[HORIZON:] - price[:-HORIZON]) / np.sqrt(HORIZON)


def with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.3f}"


def simulated_table():
    spans = fastens.Spans(np.arange(N_DAYS), np.arange(N_DAYS) + HORIZON)
    histories = [simulate(N_DAYS, seed) for seed in range(1, N_HISTORIES + 1)]
    X_test, y_test = (part[::HORIZON] for part in simulate(2000 * HORIZON, seed=0))
    yield "recipe", "member variance", "member correlation", "ensemble variance", "held-out R²"
    for name, recipe in RECIPES.items():
        forests = (
            fastens.RandomForestRegressor(**recipe, random_state=seed).fit(X, y, spans=spans)
            for seed, (X, y) in enumerate(histories)
        )
        # Histories x members x test rows.
        predicted = np.array([[tree.predict(X_test) for tree in forest] for forest in forests])
        scores = 1 - ((predicted.mean(axis=1) - y_test) ** 2).mean(axis=1) / y_test.var()
        straying = (predicted - predicted.mean(axis=(0, 1))).swapaxes(0, 1)
        members = straying.reshape(len(straying), -1)
        rho = f"{fastens.average_correlation(members).correlation:.3f}" if len(members) > 1 else ""
        variances = f"{members.var():.3f}", f"{members.mean(axis=0).var():.3f}"
        yield name, variances[0], rho, variances[1], with_error(scores)


def currency_table():
    data = load_ecb_panel()
    yield "recipe", "naive out-of-bag", "purged k-fold", "baseline"
    for name, recipe in RECIPES.items():
        forest = fastens.RandomForestClassifier(**recipe, random_state=0)
        result = fastens.audit(forest, data.X, data.y, spans=data.spans, random_state=0)
        naive, purged = result.scores["naive_oob"], result.table.loc["purged_kfold"]
        yield (
            name,
            "" if np.isnan(naive) else f"{naive:.3f}",
            f"{purged.score:.3f} ± {purged.std_error:.3f}",
            f"{purged.baseline:.3f}",
        )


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
    for table in simulated_table, currency_table, uniqueness_table:
        write(table)
