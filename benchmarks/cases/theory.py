"""Vote accuracy and bagging variance against SciPy and NumPy."""

import timeit
from functools import partial

import numpy as np

from benchmarks.case import OURS, Gauge, Race


def ours(name):
    def contender(arguments):
        import fastens

        return partial(getattr(fastens, name), *arguments)

    return contender


def scipy_accuracy(arguments):
    from scipy.stats import binom

    sizes, ps, k = arguments
    return partial(binom.sf, sizes // k, sizes, ps)


def accuracy_race(id, title, data, target=2.0, quick=False):
    contenders = {OURS: ours("bagging_classifier_accuracy"), "scipy": scipy_accuracy}
    return Race(f"theory-{id}", title, data, contenders, target, quick=quick)


def grid_race(id, title, sizes, k, target=2.0, quick=False):
    contenders = {
        OURS: ours("bagging_accuracy_grid"),
        "scipy": lambda data: scipy_accuracy((data[0][:, None], *data[1:])),
    }
    data = sizes, np.linspace(0, 1, 1000), k
    return Race(f"theory-{id}", title, lambda: data, contenders, target, quick=quick)


def scattered(count, largest, near_chance=False):
    generator = np.random.default_rng(0)
    sizes = generator.integers(1, largest + 1, count)
    near = np.clip(0.5 + generator.normal(size=count) / (2 * np.sqrt(sizes)), 0, 1)
    return sizes, near if near_chance else generator.random(count), 2


def numpy_variance(sizes, rhos, sigma):
    return sigma**2 * (rhos + (1 - rhos) / sizes)


def numpy_std_grid(sizes, rhos):
    return np.sqrt(rhos + (1 - rhos) / sizes[:, None])


def numpy_correlation(members):
    variance, size = members.var(axis=1).mean(), len(members)
    return variance, (members.sum(axis=0).var() / (size * variance) - 1) / (size - 1)


def numpy_race(id, title, data, name, expression, quick=False):
    contenders = {OURS: ours(name), "numpy": lambda arguments: partial(expression, *arguments)}
    return Race(f"theory-{id}", title, data, contenders, quick=quick)


def plurality_seconds():
    call = ours("plurality_accuracy")((1000, 0.12, 10))
    return min(timeit.repeat(call, number=1, repeat=5))


CASES = [
    grid_race("grid", "Accuracy grid, 1,000 x 1,000", np.arange(1, 1001), 2, 50, quick=True),
    grid_race(
        "grid-sparse",
        "Accuracy grid, 300 sizes spaced evenly in log up to a million, three classes",
        np.geomspace(10, 10**6, 300).astype(int),
        3,
    ),
    accuracy_race(
        "scattered", "Accuracy at a million points, N up to 1,000", partial(scattered, 10**6, 1000)
    ),
    accuracy_race(
        "scattered-small", "Accuracy at a million points, N up to 30", partial(scattered, 10**6, 30)
    ),
    accuracy_race(
        "scattered-large",
        "Accuracy at 20,000 points near chance, N up to 100 million",
        partial(scattered, 20_000, 10**8, near_chance=True),
    ),
    accuracy_race("scalar", "Accuracy, one scalar call", lambda: (101, 0.6, 2), 10, quick=True),
    numpy_race(
        "std-grid",
        "Standard-deviation grid, 2,000 x 2,000",
        lambda: (np.arange(1, 2001), np.linspace(0, 1, 2000)),
        "bagging_std_grid",
        numpy_std_grid,
        quick=True,
    ),
    numpy_race(
        "variance",
        "Bagging variance at a million points (NumPy checks no argument)",
        partial(scattered, 10**6, 1000),
        "bagging_variance",
        numpy_variance,
    ),
    numpy_race(
        "correlation",
        "Average correlation, 5,000 members x 2,000 observations",
        lambda: (np.random.default_rng(0).normal(size=(5000, 2000)),),
        "average_correlation",
        numpy_correlation,
    ),
    Gauge(
        "theory-plurality",
        "Plurality accuracy, 1,000 members and 10 classes",
        plurality_seconds,
        "s",
        at_most=1,
    ),
]
