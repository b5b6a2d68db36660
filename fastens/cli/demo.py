"""The demo: a forest on six currencies, scored naively and honestly."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fastens._engine.cluster import use_dask
from fastens.bagging.forest import RandomForestClassifier
from fastens.datasets import load_ecb_panel
from fastens.evaluation.audit import audit
from fastens.evaluation.cross_validation import cross_validate


def run_demo(workers: int | None, scheduler: str | None, picture: Path) -> None:
    """Print three accuracies with their timings, then the full audit, and save its picture."""
    from fastens.plots import plot_audit

    panel = load_ecb_panel()
    X, y, spans = panel.X, panel.y, panel.spans
    print(f"Will a currency rise against the euro in 20 days? {len(X):,} labels, 6 currencies.")
    print("Source: European Central Bank reference rates.\n")
    forest = RandomForestClassifier(100, random_state=0)
    scored = RandomForestClassifier(100, oob_score=True, random_state=0)
    with _cluster(workers, scheduler):
        print(f"Accuracy of a random forest of {forest.n_estimators} trees")
        for name, accuracy in {
            "naive out-of-bag": lambda: scored.fit(X, y).oob_score_,
            "leak-free out-of-bag": lambda: scored.fit(X, y, spans=spans).oob_score_,
            "purged k-fold": lambda: cross_validate(forest, X, y, spans=spans)["test_score"].mean(),
        }.items():
            started = time.perf_counter()
            print(f"  {name:<22}{accuracy():.3f}{time.perf_counter() - started:8.2f} s", flush=True)
        print("The last two draw sequential bags and never score a label that overlaps one they")
        print("trained on. Timings include any first-use compiling.\n", flush=True)
        report = audit(forest, X, y, spans=spans, random_state=0)
    print(report)
    figure = plot_audit(report).get_figure(root=True)
    assert figure is not None
    figure.savefig(picture, dpi=120)
    print(f"\nSaved {picture}")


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
