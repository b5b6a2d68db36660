"""How well the defaults forecast, walking forward, and what they cost beside a tuned LightGBM.

Skill is one minus the squared error over that of the training mean. All of it is measured on the
half of the tasks that played no part in choosing the defaults.
"""

import time
from functools import cache, partial
from statistics import fmean

import numpy as np

import fastens
from benchmarks.case import Gauge, Table
from benchmarks.skill.forecasters import OURS, PEERS
from benchmarks.skill.scores import score, task
from benchmarks.skill.tasks import UNSEEN, is_real, is_wide_or_clean, simulated
from benchmarks.skill.walk import skill

TUNED, FULL_BAGS = "tuned LightGBM", "full-bag forest"
REAL = [name for name in UNSEEN if is_real(name)]
TIMED = "pound, turbulence, 25 days", "oil, barrier, 30 days", "Pacific rates, range, 10 days"
TARGETS = {"forest": (0, 20), "booster": (0.01, 10), "average": (0.015, 4)}


def by_task():
    rows = {name: {each: score(each, name) for each in OURS | PEERS} for name in UNSEEN}
    means = {each: fmean(rows[name][each] for name in REAL) for each in OURS | PEERS}
    simulations = {name: row for name, row in rows.items() if name not in REAL}
    return {name: rows[name] for name in REAL} | {"**Mean of the real tasks**": means} | simulations


def mean_lead(model):
    return fmean(score(model, name) - score(TUNED, name) for name in REAL)


def lowest_skill():
    return min(score(model, name) for model in OURS for name in UNSEEN)


def lowest_lead_over_full_bags():
    return min(score(model, name) - score(FULL_BAGS, name) for model in OURS for name in UNSEEN)


def lowest_share_of_tuned(model):
    return min(score(model, name) / score(TUNED, name) for name in filter(is_wide_or_clean, UNSEEN))


def cpu_seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


@cache
def seconds_on_timed_tasks(contender):
    forecaster = (OURS | PEERS)[contender]
    if contender in OURS:  # Compiling is measured by the first-call gauges.
        for name in TIMED[:2]:
            X, y, start, end = (part[:1_000] for part in task(name))
            forecaster(X, y, fastens.Spans(start, end), X, 0)
    return sum(cpu_seconds(partial(skill, forecaster, task(name), 0)) for name in TIMED)


def saving(model):
    return seconds_on_timed_tasks(TUNED) / seconds_on_timed_tasks(model)


def forest_for(y, **settings):
    kind = fastens.RandomForestClassifier if y.dtype.kind == "i" else fastens.RandomForestRegressor
    return kind(n_jobs=1, **{"random_state": 0} | settings)


def cost_of_choosing():
    """The worst case is a clean signal, where the pilots climb all the way to full bags."""
    ratios = []
    for name in "simulated, 1 asset, clean classes", "VIX, move, 10 days", TIMED[1]:
        X, y, start, end = task(name)
        fits = (forest_for(y, max_samples=size).fit for size in ("auto", None))
        calls = [partial(fit, X, y, spans=fastens.Spans(start, end)) for fit in fits]
        chosen, full = (min(cpu_seconds(call) for _ in range(3)) for call in calls)
        ratios.append(chosen / full)
    return max(ratios)


def out_of_bag_excess(classes):
    """On noise, over the score of purged folds."""
    gaps = []
    for seed in range(10):
        X, y, start, end = simulated(2_500, 1, 20, 0, "linear", classes=classes, seed=seed)
        spans, forest = fastens.Spans(start, end), forest_for(y, random_state=seed)
        predicted = fastens.cross_val_predict(forest, X, y, spans=spans)
        purged = np.mean(predicted == y) if classes else 1 - np.mean((predicted - y) ** 2) / y.var()
        gaps.append(forest.set_params(oob_score=True).fit(X, y, spans=spans).oob_score_ - purged)
    return fmean(gaps)


CASES = [
    *(
        Gauge(
            f"skill-lead-{model}",
            f"Default {model}: mean skill on {len(REAL)} real tasks, less tuned LightGBM's",
            partial(mean_lead, model),
            "difference",
            at_least=lead,
        )
        for model, (lead, _) in TARGETS.items()
    ),
    *(
        Gauge(
            f"skill-cpu-{model}",
            f"Default {model}: CPU time of tuning LightGBM over its own, {len(TIMED)} real tasks",
            partial(saving, model),
            "times",
            at_least=ratio,
        )
        for model, (_, ratio) in TARGETS.items()
    ),
    Gauge(
        "skill-lowest",
        "Lowest skill of any default on any task",
        lowest_skill,
        "skill",
        at_least=-0.02,
    ),
    Gauge(
        "skill-lowest-lead",
        "Lowest lead of any default over a full-bag forest on any task",
        lowest_lead_over_full_bags,
        "difference",
        at_least=-0.02,
    ),
    *(
        Gauge(
            f"skill-wide-{model}",
            f"Default {model}: lowest share of tuned LightGBM's skill on wide or clean tasks",
            partial(lowest_share_of_tuned, model),
            "share",
            at_least=0.9,
        )
        for model in ("booster", "average")
    ),
    Gauge(
        "skill-choosing",
        "A forest's fit with choosing over its fit with full bags, the worst of 3 tasks",
        cost_of_choosing,
        "times",
        at_most=1.5,
    ),
    *(
        Gauge(
            f"skill-oob-{metric}",
            f"Default forest on noise: out-of-bag {title} less that of purged folds, 10 histories",
            partial(out_of_bag_excess, metric == "accuracy"),
            "difference",
            at_least=-0.03,
            at_most=0.03,
        )
        for metric, title in {"accuracy": "accuracy", "r2": "R²"}.items()
    ),
    Table("skill-tasks", "Skill on the unseen tasks", by_task),
]
