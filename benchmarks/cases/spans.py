"""Weights, the sequential bootstrap and purged folds. Our times include building the Spans."""

import timeit
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.case import OURS, Gauge, Race
from benchmarks.memory import with_peak_bytes


def labels(n, span, bars_per_label=1, shuffled=False):
    """Labels that start on random bars and last from 1 to twice `span` bars."""
    rng = np.random.default_rng(0)
    start = rng.integers(0, n * bars_per_label, n)
    start = start if shuffled else np.sort(start)
    return SimpleNamespace(start=start, end=start + rng.integers(0, 2 * span - 1, n))


def shaped(start, end):
    return lambda: SimpleNamespace(start=start(), end=end())


def priced(n, span):
    data = labels(n, span)
    data.close = np.exp(np.random.default_rng(1).normal(0, 1e-3, data.end.max() + 1).cumsum())
    return data


def dated(n, span):
    data = labels(n, span)
    start, end = (pd.Timestamp("2020") + pd.to_timedelta(t, "min") for t in (data.start, data.end))
    return pd.Series(end, start)


def indicator_matrix(data):
    bars = np.arange(data.end.max() + 1)[:, None]
    return ((bars >= data.start) & (bars <= data.end)).astype(np.int64)


def our_bootstrap(data):
    from fastens import Spans, sequential_bootstrap

    return lambda: sequential_bootstrap(Spans(data.start, data.end), random_state=0)


def mlfinpy_bootstrap(data):
    from mlfinpy.sampling.bootstrapping import seq_bootstrap

    matrix = indicator_matrix(data)
    seq_bootstrap(matrix, 2)
    return lambda: seq_bootstrap(matrix, random_state=np.random.RandomState(0))


def pymlfinance_bootstrap(data):
    from pymlfinance import sampling

    matrix = indicator_matrix(data).astype(float)
    return lambda: sampling.seq_bootstrap(matrix, len(data.start), 0)


def weighted_choice(data):
    rng, n = np.random.default_rng(0), len(data.start)
    weights = rng.dirichlet(np.ones(n))
    return lambda: rng.choice(n, n, p=weights)


def bytes_per_label(span, bars_per_label):
    our_bootstrap(labels(100, span))()
    return with_peak_bytes(our_bootstrap(labels(10**6, span, bars_per_label)))[1] / 10**6


def our_uniqueness(data):
    from fastens import Spans

    return lambda: Spans(data.start, data.end).uniqueness()


def our_return_weights(data):
    from fastens import Spans

    return lambda: Spans(data.start, data.end).return_weights(data.close)


def finmlkit_uniqueness(data):
    import numba
    from finmlkit.label.weights import average_uniqueness

    numba.set_num_threads(1)
    call = partial(average_uniqueness, np.arange(len(data.close)), data.start, data.end)
    call()
    return call


def finmlkit_return_weights(data):
    """It is handed the concurrency, which fastens has to count."""
    from finmlkit.label.weights import return_attribution

    _, concurrency = finmlkit_uniqueness(data)()
    call = partial(return_attribution, data.start, data.end, data.close, concurrency, True)
    call()
    return call


def our_folds(t1):
    from fastens import PurgedKFold

    return lambda: list(PurgedKFold(5).split(t1, spans=t1))


def purgedcv_folds(t1):
    from purgedcv import PurgedKFold

    times = {"prediction_times": pd.Series(t1.index), "evaluation_times": t1.reset_index(drop=True)}
    return lambda: list(PurgedKFold(5, **times).split(t1))


@cache
def panel_fit_seconds():
    """A forest on 2,500 dates of 400 assets, whose labels last 20 days, by how it is bagged."""
    from fastens import RandomForestClassifier, Spans

    rng, date = np.random.default_rng(0), np.arange(10**6) // 400
    X = rng.standard_normal((len(date), 40), np.float32)
    y, spans = X[:, 0] + rng.standard_normal(len(X)) > 0, Spans(date, date + 19)
    forest = partial(RandomForestClassifier, 100, max_samples=5000, n_jobs=1, random_state=0)
    ways = {"uniform": {"sampler": "uniform"}, "sequential": {}, "scored": {"oob_score": True}}
    fits = {name: partial(forest(**way).fit, X, y, spans=spans) for name, way in ways.items()}
    rounds = [{name: timeit.timeit(fit, number=1) for name, fit in fits.items()} for _ in range(3)]
    return {name: min(times[name] for times in rounds) for name in fits}


def against_choice(name, title, data, target=1 / 3, quick=False):
    return Race(
        f"bootstrap-{name}",
        f"Sequential bootstrap, {title}, against independent weighted draws",
        data,
        {OURS: our_bootstrap, "numpy": weighted_choice},
        target=target,
        quick=quick,
    )


CASES = [
    Race(
        "bootstrap-2000-mlfinpy",
        "Sequential bootstrap, 2,000 labels",
        partial(labels, 2000, 10),
        {OURS: our_bootstrap, "mlfinpy": mlfinpy_bootstrap},
        target=10_000,
    ),
    Race(
        "bootstrap-500-pymlfinance",
        "Sequential bootstrap, 500 labels",
        partial(labels, 500, 10),
        {OURS: our_bootstrap, "pymlfinance": pymlfinance_bootstrap},
        quick=True,
    ),
    *(
        against_choice(
            f"{n}-span-{span}",
            f"{n:,} labels of {span:,} bars",
            partial(labels, n, span),
            quick=n == 10**5,
        )
        for n in (10**5, 10**6)
        for span in (10, 2000)
    ),
    against_choice(
        "huge", "10,000,000 labels on 100,000,000 bars", partial(labels, 10**7, 100, 10)
    ),
    against_choice("shuffled", "100,000 unsorted labels", partial(labels, 10**5, 50, 3, True)),
    against_choice("sparse", "100,000 labels on 1e9 bars", partial(labels, 10**5, 10**5, 10**4)),
    against_choice(
        "identical",
        "100,000 identical labels",
        shaped(lambda: np.zeros(10**5, int), lambda: np.full(10**5, 20)),
    ),
    against_choice(
        "disjoint",
        "100,000 disjoint labels",
        shaped(lambda: 3 * np.arange(10**5), lambda: 3 * np.arange(10**5) + 1),
    ),
    against_choice(
        "covered",
        "100,000 labels, one covering all",
        shaped(lambda: np.arange(10**5), lambda: np.append(10**5, np.arange(1, 10**5))),
    ),
    against_choice(
        "nested",
        "100,000 nested labels",
        shaped(lambda: np.arange(10**5), lambda: 2 * 10**5 - np.arange(10**5)),
    ),
    Gauge(
        "panel-sequential-fit",
        "Forest on a 1,000,000 x 40 panel, 100 bags of 5,000: sequential against uniform, time",
        lambda: panel_fit_seconds()["sequential"] / panel_fit_seconds()["uniform"],
        "x",
        at_most=1.2,
    ),
    Gauge(
        "panel-out-of-bag",
        "The same forest with a leak-free out-of-bag score: time against the plain fit",
        lambda: panel_fit_seconds()["scored"] / panel_fit_seconds()["sequential"],
        "x",
        at_most=1.7,
    ),
    *(
        Gauge(
            f"bootstrap-bytes-span-{span}",
            f"Sequential bootstrap, peak memory, 1,000,000 labels of {span:,} bars",
            partial(bytes_per_label, span, 10),
            "bytes a label",
            at_most=150,
        )
        for span in (10, 2000)
    ),
    *(
        Race(
            f"{name.lower().replace(' ', '-')}-{n}-span-{span}",
            f"{name}, {n:,} labels of {span} bars",
            partial(priced, n, span),
            {OURS: ours, "finmlkit": theirs},
            target=2 if span == 100 else 1,
            quick=(n, span) == (10**6, 100),
        )
        for name, ours, theirs in [
            ("Uniqueness", our_uniqueness, finmlkit_uniqueness),
            ("Return weights", our_return_weights, finmlkit_return_weights),
        ]
        for n, span in [(10**6, 100), (10**6, 5), (20_000, 100)]
    ),
    *(
        Race(
            f"purged-folds-{n}",
            f"Five purged folds, {n:,} timestamped rows",
            partial(dated, n, 20),
            {OURS: our_folds, "purgedcv": purgedcv_folds},
            quick=True,
        )
        for n in (1000, 10**6)
    ),
]
