import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastens import average_correlation, bagging_std_grid, bagging_variance


def test_variance_and_grid_follow_the_formula():
    sizes, rhos = np.arange(1, 31), np.linspace(-0.03, 1, 12)
    expected = 9 * (rhos + (1 - rhos) / sizes[:, None])
    assert_allclose(bagging_variance(sizes[:, None], rhos, 3), expected, strict=True)
    assert_allclose(bagging_std_grid(sizes, rhos, 3), np.sqrt(expected), strict=True)
    assert isinstance(bagging_variance(4, 0), float)
    assert bagging_std_grid([], [0.5]).shape == (0, 1)


def test_the_least_correlation_leaves_no_variance():
    sizes = np.arange(2, 500)
    variances = bagging_variance(sizes, -1 / (sizes - 1))
    assert 0 <= variances.min() <= variances.max() < 1e-15


def test_average_correlation_matches_the_covariance_matrix():
    generator = np.random.default_rng(0)
    members = generator.normal(size=(7, 200)) * np.arange(1, 8)[:, None] + generator.normal(
        size=200
    )
    covariances = np.cov(members, ddof=0)
    variance = np.trace(covariances) / 7
    correlation = (covariances.sum() - 7 * variance) / (variance * 7 * 6)
    assert_allclose(average_correlation(members), (variance, correlation), rtol=1e-12)
    assert_allclose(average_correlation(members + 1e8), (variance, correlation), rtol=1e-7)
    assert_array_equal(average_correlation(pd.DataFrame(members)), average_correlation(members))


@pytest.mark.parametrize("n_members", [2, 200_000])
def test_the_variance_formula_holds_exactly(n_members):
    generator = np.random.default_rng(1)
    members = generator.normal(size=(n_members, 5)) + generator.normal(size=5)
    variance, rho = average_correlation(members)
    assert_allclose(bagging_variance(n_members, rho, variance**0.5), members.mean(axis=0).var())


def test_extreme_correlations_stay_in_range():
    member = np.random.default_rng(2).normal(size=50)
    for members, expected in ([member] * 7, 1), ([member, -member] * 2, -1 / 3):
        rho = average_correlation(members).correlation
        assert rho == pytest.approx(expected)
        assert bagging_variance(len(members), rho) == pytest.approx(max(expected, 0))
