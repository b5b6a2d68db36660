from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastens import (
    bagging_accuracy_grid,
    bagging_classifier_accuracy,
    binomial_tail,
    min_estimators,
    plurality_accuracy,
)
from tests.naive import votes as naive


def scattered_tails(count):
    generator = np.random.default_rng(0)
    n = np.floor(10 ** generator.uniform(0, 8, count))
    tiny = 10 ** generator.uniform(-12, 0, count)
    p = np.choose(np.arange(count) % 3, [generator.random(count), tiny, 1 - tiny])
    spread = np.maximum(np.sqrt(n * p * (1 - p)), 1)
    return n, p, np.clip(np.floor(n * p + generator.uniform(-9, 37, count) * spread), 0, n - 1)


@pytest.mark.thorough
def test_tails_match_mpmath_as_arrays_and_as_scalars():
    points = list(zip(*scattered_tails(300), strict=True))
    points += [(1e8, 0.3, 30_169_000), (1e8, 0.5, 5e7), (1e8, 3e-9, 0), (10, 1e-299, 0)]
    expected = [naive.binomial_tail(int(n), p, int(m)) for n, p, m in points]
    assert 1e-300 < expected[-4] < 1e-290
    assert_allclose(binomial_tail(*np.transpose(points)), expected, rtol=1e-11, atol=1e-311)
    assert_allclose([binomial_tail(*point) for point in points], expected, rtol=1e-11, atol=1e-311)


@pytest.mark.parametrize("p", [1e-140, 3e-20, 1.8e-10, 0.03, 0.5, 0.77, 1 - 1e-12])
def test_tails_are_exact_on_both_sides_of_the_switch_from_sums_to_fractions(p):
    points = [(n, p, m) for n in (1, 2, 3, 17, 32, 33, 47, 48, 49, 50) for m in range(n)]
    expected = [naive.binomial_tail(*point) for point in points]
    for tails in binomial_tail(*np.transpose(points)), [binomial_tail(*at) for at in points]:
        assert_allclose(tails, expected, rtol=1e-11, atol=1e-311)
        assert 0 <= min(tails) <= max(tails) <= 1


@pytest.mark.parametrize("k", [2, 3, 7])
def test_accuracy_is_the_textbook_sum_for_odd_and_even_sizes(k):
    sizes, ps = np.arange(1, 41), [0.01, 0.25, 0.5, 0.9]
    expected = [[float(naive.exact_accuracy(int(n), p, k)) for p in ps] for n in sizes]
    assert_allclose(bagging_classifier_accuracy(sizes[:, None], ps, k), expected, rtol=1e-12)


def test_known_values():
    assert_allclose(bagging_classifier_accuracy(101, 0.1), 1.152297e-24, rtol=1e-6)
    assert_allclose(bagging_classifier_accuracy(25, 0.35, 3), 0.533, atol=5e-4)
    assert_allclose(plurality_accuracy(25, 0.35, 3), 0.397, atol=5e-4)
    assert min_estimators(0.55) == 15


@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize("p", [0, 1])
def test_certain_members_are_exact(p, k):
    sizes = [1, 2, 3, 10, 1001]
    assert_array_equal(bagging_classifier_accuracy(sizes, p, k), p)
    assert_array_equal(plurality_accuracy(sizes, p, k), p)
    assert_array_equal(bagging_accuracy_grid(sizes, [p], k), p)


def test_thresholds_may_be_fractional_or_out_of_range():
    thresholds, expected = [-1e300, -0.5, 0.5, 1.5, 2.5, 3, 1e300], [8, 8, 7, 4, 1, 0, 0]
    assert_allclose(binomial_tail(3, 0.5, thresholds) * 8, expected, rtol=1e-14)
    assert_allclose([binomial_tail(3, 0.5, m) * 8 for m in thresholds], expected, rtol=1e-14)


def test_scalars_give_scalars_and_arrays_broadcast():
    for function in bagging_classifier_accuracy, plurality_accuracy:
        assert isinstance(function(np.int32(5), np.array(0.6), 3.0), float)
        assert function([], 0.5).shape == (0,)
        sizes, ps, ks = np.ix_([9, 4, 9], [0.2, 0.7], [4, 2, 3])
        one_by_one = np.vectorize(function)(sizes, ps, ks)
        assert_allclose(function(sizes, ps, ks), one_by_one, rtol=1e-14, strict=True)
    assert plurality_accuracy(np.array([4]), np.array([1]), np.array([3])) == 1
    assert type(min_estimators(0.6)) is int
    assert min_estimators([[0.6], [0.9]], [2, 3]).tolist() == [[9, 2], [3, 2]]


def test_any_layout_and_dtype_gives_the_same_answer():
    ps = np.linspace(0, 1, 20_000)
    misaligned = np.frombuffer(b"." + ps.tobytes(), offset=1)
    strided = np.repeat(ps, 2)[::2]
    for same in (
        misaligned,
        strided,
        pd.array(ps, "Float64"),
        pd.Series(ps, dtype="double[pyarrow]"),
    ):
        assert_array_equal(binomial_tail(np.uint8(9), same, 4), binomial_tail(9, ps, 4))
        assert_array_equal(bagging_accuracy_grid([9], same), bagging_accuracy_grid([9], ps))


@pytest.mark.parametrize("k", [2, 3, 10, 1000])
@pytest.mark.parametrize(
    "sizes",
    [
        np.arange(1, 2500),
        np.arange(10**8 - 1500, 10**8, 7),
        np.random.default_rng(0).integers(1, 30_000, 400).repeat(2),
    ],
    ids=["consecutive", "huge", "shuffled"],
)
def test_grid_matches_direct_evaluation(sizes, k):
    near = 1 / k + np.linspace(-38, 8, 20) * np.sqrt((k - 1) / sizes.max()) / k
    ends = np.r_[10.0 ** -np.arange(1, 320, 17), 1 - 10.0 ** -np.arange(1, 17, 3)]
    ps = np.r_[ends, np.linspace(0, 1, 41), near.clip(0, 1)]
    grid = bagging_accuracy_grid(sizes, ps, k)
    direct = bagging_classifier_accuracy(sizes[:, None], ps, k)
    assert_allclose(grid, direct, rtol=5e-12, atol=1e-303, strict=True)
    assert 0 <= grid.min() <= grid.max() <= 1


def test_grid_spanning_several_kernel_calls():
    sizes, ps = np.arange(1, 301), np.linspace(0, 1, 20_000)
    direct = bagging_classifier_accuracy(sizes[:, None], ps[::500])
    assert_allclose(bagging_accuracy_grid(sizes, ps)[:, ::500], direct, rtol=1e-11)


@pytest.mark.parametrize(
    ("n", "k"), [(1, 3), (2, 2), (2, 3), (7, 2), (8, 2), (7, 3), (6, 4), (3, 9)]
)
def test_plurality_matches_enumeration(n, k):
    ps = [0.05, 0.4, 0.9]
    expected = [naive.plurality_by_enumeration(n, p, k) for p in ps]
    assert_allclose(plurality_accuracy(n, ps, k), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(120, 0.001, 3), (30, 0.01, 10), (40, 0.3, 5), (8, 0.02, 100)]
)
def test_plurality_keeps_relative_accuracy(n, p, k):
    assert_allclose(plurality_accuracy(n, p, k), naive.plurality_by_counting(n, p, k), rtol=1e-12)


@pytest.mark.parametrize(("n", "k"), [(1000, 10), (5000, 3), (100_000, 300), (1000, 10_000)])
def test_guessing_members_win_one_time_in_k(n, k):
    assert_allclose(plurality_accuracy(n, 1 / k, k), 1 / k, rtol=1e-11)


@pytest.mark.parametrize(
    ("p", "k"), [(0.53125, 2), (0.75, 2), (1 - 2**-40, 2), (0.375, 3), (0.5, 3), (0.125, 10)]
)
def test_min_estimators_follows_the_last_size_that_fails(p, k):
    failing = [n for n in range(1, 80) if naive.exact_accuracy(n, p, k) <= Fraction(p)]
    assert min_estimators(p, k) == failing[-1] + 1 <= p / (p - 1 / k) ** 2 + 1


def test_min_estimators_near_chance_and_at_certainty():
    needed = min_estimators(0.5001)
    accuracy = bagging_classifier_accuracy(np.arange(needed - 1, 3 * needed), 0.5001)
    assert accuracy[0] <= 0.5001 < accuracy[1:].min()
    assert min_estimators(1.0) == 1
