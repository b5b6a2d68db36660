"""One study from prices to a backtest: will a currency move more than usual in the next 20 days?

Run it from any folder. It prints its findings and saves study.png there.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from distributed import LocalCluster
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastens
from fastens import plots
from fastens.datasets import load_ecb_rates

HORIZON = 20


def labelled_panel(rates):
    """A row for each day and currency. Features look back, and the label looks forward."""
    tables = []
    for currency, price in np.log(rates).items():
        usual = price.diff().rolling(250).std()
        table = pd.DataFrame(
            {
                "volatility 10": price.diff().rolling(10).std() / usual,
                "volatility 60": price.diff().rolling(60).std() / usual,
                "momentum 20": price.diff(20) / usual,
                "momentum 120": price.diff(120) / usual,
                "move": -price.diff(-HORIZON) / (usual * np.sqrt(HORIZON)),
                "t1": price.index.to_series().shift(-HORIZON),
                "currency": currency,
            }
        )
        tables.append(table.dropna())
    return pd.concat(tables)  # Currency by currency: rows need not be in time order.


def tuned_forest(X, y, spans, weights):
    forest = fastens.RandomForestClassifier(50, max_samples=2000, embargo=5, random_state=0)
    search = fastens.PurgedSearchCV(
        forest,
        {"min_samples_leaf": [1, 30, 150]},
        scoring="neg_log_loss",
        cv=fastens.PurgedKFold(4, embargo=5),
    )
    return search.fit(X, y, spans=spans, sample_weight=weights).best_estimator_


def main():
    rates = load_ecb_rates()
    panel = labelled_panel(rates)
    X = panel.drop(columns=["move", "t1", "currency"])
    y = np.where(panel["move"].abs() > 0.67, "large", "small")
    spans = fastens.Spans.from_t1(panel["t1"], bars=rates.index)
    weights = spans.uniqueness() * spans.time_decay(last=0.5)

    # Settings are chosen on the first third, and everything is judged on the rest.
    early, later = panel["t1"] < "2008-01-01", panel.index >= "2008-01-01"
    forest = tuned_forest(X[early], y[early], spans[early], weights[early])
    print(f"Tuned: min_samples_leaf={forest.min_samples_leaf}\n")
    X, y, spans, assets = X[later], y[later], spans[later], panel["currency"][later]

    report = fastens.audit(forest, X, y, spans=spans, random_state=0)
    importances = fastens.permutation_importance(forest, X, y, spans=spans, random_state=0)
    print(report, importances, sep="\n\n", end="\n\n")

    members = [
        ("forest", forest),
        ("linear", make_pipeline(StandardScaler(), LogisticRegression())),
    ]
    print(fastens.compare_ensembles(members, X, y, spans=spans), end="\n\n")

    def backtest():
        """Refit once a year on the five years before, and weight the models by past errors."""
        years = {"window": 5, "lead": 1, "period": "YE"}
        return fastens.rolling_backtest(
            members, X, y, spans=spans, assets=assets, combine="precision", **years
        )

    table = backtest()
    print(fastens.summarize_backtest(table)[["forecasts", "hit_rate"]], end="\n\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
    plots.plot_audit(report, ax=left)
    plots.plot_importances(importances, ax=right)
    figure.savefig("study.png")

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **loopback) as cluster, fastens.use_dask(cluster):
        again = fastens.audit(forest, X, y, spans=spans, random_state=0)
        print("identical on Dask:", again.scores == report.scores and backtest().equals(table))


if __name__ == "__main__":
    main()
