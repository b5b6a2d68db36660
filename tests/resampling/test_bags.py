import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fastens import Spans
from fastens.resampling.bags import BagPlan, Balance, bag_size
from fastens.resampling.pool import Pool
from fastens.resampling.rotation import Rotation
from tests.samples import fixed_spans


@pytest.mark.parametrize("weights", [None, np.array([1, 5, 0.01, 2, 2, 9, 0.5])])
def test_independent_draws_follow_the_weights(weights):
    positions, counts, _ = Pool(7, weights, None).draw(200_000, True, True, seed=1)
    expected = np.ones(7) if weights is None else weights
    assert positions.tolist() == list(range(7))
    assert chisquare(counts, 200_000 * expected / expected.sum()).pvalue > 1e-3


@given(st.integers(1, 300), st.integers(1, 600), st.integers(0, 2**62))
def test_a_bag_is_the_tally_of_its_draws(n, size, seed):
    pool = Pool(n, None, None)
    positions, counts, _ = pool.draw(size, True, True, seed)
    expected = np.unique(pool._independent_draws(size, seed), return_counts=True)
    np.testing.assert_array_equal((positions, counts), expected)
    assert positions[0] >= 0
    assert positions[-1] < n


@pytest.mark.parametrize("weighted_fit", [True, False])
@pytest.mark.parametrize("scheme", ["uniform", "sequential", "without replacement"])
def test_weights_of_nine_to_one_get_ninety_percent_of_the_fit(scheme, weighted_fit):
    weights = np.repeat([9.0, 1.0], 1000)
    plan = BagPlan(
        range(20),
        seed=0,
        n_rows=2000,
        bag_size=1000,
        bootstrap=scheme != "without replacement",
        weights=weights,
        spans=fixed_spans(2000, 10) if scheme == "sequential" else None,
        weighted_fit=weighted_fit,
    )
    draws = [plan[index] for index in range(20)]
    shares = [np.average(draw.rows < 1000, weights=draw.fit_weights(None)) for draw in draws]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.01)
    assert weighted_fit or all(draw.weights is None for draw in draws)


@pytest.mark.parametrize("per_bag", [True, False])
def test_balancing_gives_each_class_half_the_weight(per_bag):
    labels = (np.arange(5000) < 500).astype(int)
    draw = BagPlan(range(1), 0, 5000, 5000, balance=Balance(labels[:, None], per_bag))[0]
    share = np.average(labels[draw.rows], weights=draw.fit_weights(None))
    assert share == pytest.approx(0.5, abs=1e-12 if per_bag else 0.03)


@pytest.mark.parametrize("weight", [1e-300, 0.1, 1.0, 1e300])
def test_bag_size_ignores_the_scale_of_weights(weight):
    assert bag_size(0.1, 1000, np.full(1000, weight), None, True) == 100


def test_bag_size_counts_only_rows_of_positive_weight():
    weights = np.repeat([1.0, 0.0], 50)
    spans = Spans(
        np.r_[np.arange(50) // 2, np.zeros(50, int)], np.r_[np.arange(50) // 2, [30] * 50]
    )
    assert bag_size(None, 100, weights, None, True) == 50
    assert bag_size("uniqueness", 100, weights, spans, True) == 25


@pytest.mark.parametrize("embargo", [0, 3, 0.05])
def test_a_rotation_is_the_same_for_a_panel_sorted_by_date_and_a_shuffled_one(embargo):
    start = np.repeat(np.arange(100), 24)
    end = start + np.tile(np.repeat([2, 5], 12), 100)
    order = np.random.default_rng(0).permutation(len(start))
    by_date, shuffled = (
        Rotation(Spans(start, end)[rows], embargo, 0) for rows in (np.s_[:], order)
    )
    for turn in range(5):
        np.testing.assert_array_equal(by_date.held_out(turn)[order], shuffled.held_out(turn))
        np.testing.assert_array_equal(by_date.drawable(turn)[order], shuffled.drawable(turn))
