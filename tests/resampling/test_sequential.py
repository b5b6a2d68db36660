import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastens import Spans, sequential_bootstrap
from fastens.resampling.sequential import SequentialSampler
from tests.naive.spans import draw_probabilities, indicator_matrix

LAYOUTS = {
    "book": ([0, 2, 4], [2, 3, 5]),
    "nested": ([0, 1, 2, 3], [9, 7, 4, 3]),
    "identical and isolated": ([5, 5, 5, 20], [8, 8, 8, 20]),
    "panel": ([2, 0, 2, 0], [5, 3, 9, 3]),
    "very long": ([0, 3, 4, 4000], [5000, 4, 9, 4000]),
}


def dense(start, end):
    return indicator_matrix(start, end, range(max(end) + 1))


def test_oracle_gives_the_textbook_probabilities():
    assert_allclose(draw_probabilities(dense(*LAYOUTS["book"]), [1]), np.array([5, 3, 6]) / 14)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("patience", [1, 1000], ids=["rebuilding", "stale"])
def test_whole_sequences_have_the_textbook_distribution(layout, patience):
    matrix, n, size, n_bags = dense(*layout), len(layout[0]), 4, 12_000
    sampler = SequentialSampler(Spans(*layout))
    sampler._patience = patience
    bags = np.array([sampler.draw(size, seed) for seed in range(n_bags)])
    expected = [
        n_bags * np.prod([draw_probabilities(matrix, bag[:i])[bag[i]] for i in range(size)])
        for bag in itertools.product(range(n), repeat=size)
    ]
    seen = np.bincount(np.ravel_multi_index(bags.T, [n] * size), minlength=n**size)
    assert stats.chisquare(seen, expected).pvalue > 1e-3


def test_plain_counts_and_a_tree_of_them_give_the_same_draws(monkeypatch):
    spans = Spans(range(300), np.arange(300) + np.arange(300) % 40)
    flat = sequential_bootstrap(spans, 3000, warmup=[5, 7], random_state=0)
    monkeypatch.setattr("fastens.resampling.sequential._FLAT_SEGMENTS", 0)
    assert_array_equal(sequential_bootstrap(spans, 3000, warmup=[5, 7], random_state=0), flat)


def test_long_sequences_follow_the_oracle_across_snapshots(monkeypatch):
    rng = np.random.default_rng(0)
    start = np.r_[rng.integers(0, 200, 50), 0, 10, 10, 10, 11, 12, 400, 402]
    end = np.r_[start[:50] + rng.geometric(0.1, 50), 380, 30, 30, 30, 20, 12, 400, 450]
    matrix, sampler, snapshots = dense(start, end), SequentialSampler(Spans(start, end)), []
    take = sampler._snapshot
    monkeypatch.setattr(sampler, "_snapshot", lambda *state: snapshots.append(0) or take(*state))
    seen, expected, quantiles = 0, 0, []
    for seed in range(60):
        bag = sampler.draw(1000, seed)
        drawn = np.eye(len(start))[bag]
        counts = (drawn.cumsum(axis=0) - drawn) @ matrix.T
        weights = (1 / (1 + counts)) @ matrix / matrix.sum(axis=0)
        chances = weights / weights.sum(axis=1, keepdims=True)
        seen, expected = seen + drawn.sum(axis=0), expected + chances.sum(axis=0)
        # Each draw's randomised quantile under its own conditional law is uniform.
        within = chances * rng.random((len(bag), 1))
        quantiles.extend((chances.cumsum(axis=1) - within)[drawn == 1])
    assert len(snapshots) >= 3 * 60
    assert stats.chisquare(seen, expected).pvalue > 1e-3
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3


def test_short_labels_keep_their_odds_after_an_enormous_one():
    far = 2**61
    spans = Spans([0, far, far + 2, far + 4], [far - 1, far + 2, far + 3, far + 5])
    draws = sequential_bootstrap(spans, 2, n_bags=10_000, warmup=[2], random_state=0)[:, 1]
    weights = np.array([1, 5 / 6, 1 / 2, 1])
    assert stats.chisquare(np.bincount(draws), weights / weights.sum() * 10_000).pvalue > 1e-3


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (np.tile([0, 4, 900], 4), np.r_[[5, 9, 901] * 3, 2, 9, 901]),
        (np.repeat([0, 4, 0], [9, 14, 8]), np.repeat([5, 9, 5], [9, 14, 8])),
    ],
    ids=["by asset", "by date"],
)
def test_a_panels_rows_keep_their_odds_after_a_warmup(start, end):
    bags = sequential_bootstrap(Spans(start, end), 3, n_bags=5000, warmup=[3, 9], random_state=0)
    assert (bags[:, :2] == [3, 9]).all()
    expected = 5000 * draw_probabilities(dense(start, end), [3, 9])
    assert stats.chisquare(np.bincount(bags[:, 2]), expected).pvalue > 1e-3


def test_a_small_bag_leaves_nothing_for_the_next():
    spans = Spans(np.arange(5000), np.arange(5000) + 2000)
    used = SequentialSampler(spans)
    for seed in range(5):
        assert_array_equal(used.draw(20, seed), SequentialSampler(spans).draw(20, seed))
    assert len(used._empty_trees) == 1


def test_shapes_and_warmup():
    t1, warmup = pd.Series([2, 3, 5], [0, 2, 4]), [2, 2]
    assert sequential_bootstrap(t1).shape == (3,)
    assert sequential_bootstrap(t1, 0).shape == (0,)
    bags = sequential_bootstrap(t1, 5, n_bags=4, warmup=warmup)
    assert bags.shape == (4, 5)
    assert_array_equal(bags[:, :2], 2)
    assert warmup == [2, 2]


def test_draws_depend_on_the_seed_alone():
    spans = Spans(range(1000), range(20, 1020))
    bags = sequential_bootstrap(spans, n_bags=6, random_state=1, n_jobs=1)
    assert_array_equal(sequential_bootstrap(spans, n_bags=6, random_state=1, n_jobs=4), bags)
    assert_array_equal(sequential_bootstrap(spans, random_state=1), bags[0])
    assert len(np.unique(bags, axis=0)) == 6
    sampler = SequentialSampler(spans)
    assert_array_equal(pickle.loads(pickle.dumps(sampler)).draw(99, 5), sampler.draw(99, 5))


def test_memory_ignores_the_number_of_bars():
    start = np.arange(1000) * 10**6
    assert len(pickle.dumps(SequentialSampler(Spans(start, start + 5)))) < 60_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": -1}, "size must be at least 0"),
        ({"size": 2**40}, "size must be at most"),
        ({"size": 0.5}, "size must be an integer"),
        ({"n_bags": 2**40}, "n_bags must be at most"),
        ({"warmup": [0, 3]}, "warmup is not a position .* at row 1"),
        ({"warmup": [-1]}, "warmup is not a position"),
        ({"warmup": [0.5]}, "integer positions"),
        ({"warmup": [0] * 4}, "more than the size"),
        ({"spans": Spans([], [])}, "spans is empty"),
        ({"spans": None}, "spans must be Spans"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sequential_bootstrap(**{"spans": Spans(*LAYOUTS["book"])} | options)
