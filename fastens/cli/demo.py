"""The demo: a forest on six currencies, where it has no skill and where it has some."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from fastens._engine.cluster import use_dask
from fastens.bagging.forest import RandomForestClassifier, RandomForestRegressor
from fastens.datasets import load_ecb_panel
from fastens.evaluation.audit import audit
from fastens.evaluation.audit_report import Audit
from fastens.evaluation.cross_validation import cross_validate


def run_demo(workers: int | None, scheduler: str | None, picture: Path) -> None:
    """Expose false skill at direction, find real skill at volatility, and save the audits."""
    panel = load_ecb_panel()
    print(f"{len(panel.X):,} labels of 20 days each, for 6 currencies against the euro.")
    print("Source: European Central Bank reference rates.\n")
    with _cluster(workers, scheduler):
        audits = {
            "Direction: no skill": _direction(panel),
            "Volatility: real skill": _volatility(panel),
        }
    _save_picture(audits, picture)
    print(f"Saved {picture}")


def _direction(panel: Bunch) -> Audit:
    X, y, spans = panel.X, panel.y, panel.spans
    forest = RandomForestClassifier(random_state=0)
    scored = RandomForestClassifier(oob_score=True, random_state=0)
    print("1. Will the rate rise? Accuracy of a random forest with default settings:")
    for name, accuracy in {
        "naive out-of-bag": lambda: scored.fit(X, y).oob_score_,
        "leak-free out-of-bag": lambda: scored.fit(X, y, spans=spans).oob_score_,
        "purged k-fold": lambda: cross_validate(forest, X, y, spans=spans)["test_score"].mean(),
    }.items():
        started = time.perf_counter()
        print(f"  {name:<22}{accuracy():.3f}{time.perf_counter() - started:8.2f} s", flush=True)
    print("The last two never score a label that overlaps one they trained on, and the skill is")
    print("gone. Timings include any first-use compiling.\n", flush=True)
    report = audit(forest, X, y, spans=spans, random_state=0)
    print(report, end="\n\n", flush=True)
    return report


def _volatility(panel: Bunch) -> Audit:
    print(
        "2. How volatile will it be? The same features, and the logarithm of coming volatility:\n"
    )
    forest = RandomForestRegressor(random_state=0)
    report = audit(forest, panel.X, np.log(panel.volatility), spans=panel.spans, random_state=0)
    print(report)
    print("This skill survives the purge, and walking forward too.\n", flush=True)
    return report


def _save_picture(audits: dict[str, Audit], picture: Path) -> None:
    from matplotlib.figure import Figure

    from fastens.plots import plot_audit

    figure = Figure(figsize=(7, 7.5), layout="constrained")
    parts: Any = figure.subfigures(len(audits))
    for part, (title, report) in zip(parts, audits.items(), strict=True):
        part.suptitle(title, fontweight="bold")
        plot_audit(report, ax=part.subplots())
    figure.savefig(picture, dpi=120)


@contextmanager
def _cluster(workers: int | None, scheduler: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if workers is not None:
            from distributed import LocalCluster

            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            scheduler = stack.enter_context(local).scheduler_address
        if scheduler is not None:
            stack.enter_context(use_dask(scheduler))
            print(f"Running on the Dask cluster at {scheduler}.\n")
        yield
