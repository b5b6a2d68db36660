import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fastens._kernels.exponential import exponentiate, fill_log_losses


def exp(values):
    table = np.array([values], float)
    exponentiate(table)
    return table[0]


def test_exp_is_numpys_over_the_whole_range():
    rng = np.random.default_rng(0)
    ends = [0, 1e-300, 709.78, 709.79, 1e300, np.inf, np.nan]
    x = np.r_[rng.uniform(-750, 712, 50_000), rng.normal(size=50_000), ends, np.negative(ends)]
    with np.errstate(over="ignore"):
        assert_allclose(exp(x), np.exp(x), rtol=5e-16, atol=5e-324)


def test_exp_does_not_depend_on_the_position_in_the_array():
    x = np.random.default_rng(0).normal(size=999)
    assert_array_equal(exp(x), [exp([value])[0] for value in x])


def test_log_losses_follow_their_definition():
    rng = np.random.default_rng(0)
    scores = np.r_[rng.normal(size=5000), rng.uniform(-80, 80, 5000), 0, 1e300, -np.inf]
    signs = rng.choice([-1.0, 1.0], len(scores))
    residuals, losses = np.empty((2, len(scores)))
    fill_log_losses(scores, signs, residuals, losses)
    margins = np.clip(scores * signs, -72, 72)
    assert_allclose(residuals, signs / (1 + np.exp(margins)), rtol=1e-15)
    assert_allclose(losses, np.logaddexp(0, -margins), rtol=1e-15, atol=3e-16)
