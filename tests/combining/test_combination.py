import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from fastens import combination_weights
from fastens.combining.combination import METHODS

LEARNED = ["grid", "precision", "covariance", "simplex"]


def correlated_errors(n_rows, n_models, seed=0):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(n_rows, 1)) * rng.uniform(0.5, 2, n_models)
    return common + rng.normal(0.1, rng.uniform(0.3, 1.5, n_models), (n_rows, n_models))


def closed_form(moments):
    weights = np.linalg.solve(moments, np.ones(len(moments)))
    return weights / weights.sum()


def shrunk_moments(errors):
    moments = errors.T @ errors / len(errors)
    deviations = np.sqrt(moments.diagonal())
    least = np.linalg.svd(errors / deviations, compute_uv=False)[-1] ** 2 / len(errors)
    n_rows, n_models = errors.shape
    ridge = n_models / n_rows - (least if n_models <= min(n_rows, 1000) else 0)
    return moments + np.diag(moments.diagonal()) * max(ridge, 0)


def solved_on_simplex(moments):
    n = len(moments)
    return minimize(
        lambda w: w @ moments @ w,
        np.full(n, 1 / n),
        jac=lambda w: 2 * moments @ w,
        bounds=[(0, 1)] * n,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    ).x


def test_equal_and_precision_weights():
    errors = [[1, 2, 2], [-1, 2, -2]]
    assert_allclose(combination_weights(errors, "equal"), [1 / 3] * 3)
    assert_allclose(combination_weights(errors), [4 / 6, 1 / 6, 1 / 6])


@pytest.mark.parametrize("seed", range(5))
def test_grid_picks_the_best_of_100_weights(seed):
    errors = correlated_errors(50, 2, seed)
    best = min(np.linspace(0, 1, 100), key=lambda w: np.mean((errors @ [w, 1 - w]) ** 2))
    assert_allclose(combination_weights(errors, "grid"), [best, 1 - best])


@pytest.mark.parametrize("shape", [(200, 4), (30, 30), (10, 60), (1, 3), (1200, 1001)])
def test_covariance_matches_the_shrunk_closed_form(shape):
    errors = correlated_errors(*shape)
    expected = closed_form(shrunk_moments(errors))
    assert_allclose(combination_weights(errors, "covariance"), expected, atol=1e-9)


@pytest.mark.parametrize("n_rows", [200, 100_000])
def test_covariance_is_the_textbook_formula_where_that_is_stable(n_rows):
    errors = correlated_errors(n_rows, 4)
    expected = closed_form(errors.T @ errors)
    assert expected.min() < 0
    assert_allclose(combination_weights(errors, "covariance"), expected)


@pytest.mark.parametrize("gap", [0, 1e-9, 1e-4, 1e-2, 1e-1])
def test_covariance_is_stable_for_near_duplicates(gap):
    errors = correlated_errors(300, 3)
    twin = errors[:, 0] + gap * np.random.default_rng(1).normal(size=300)
    assert np.abs(combination_weights(np.c_[errors, twin], "covariance")).max() < 1.5


@pytest.mark.parametrize("shape", [(200, 2), (200, 8), (15, 30)])
def test_simplex_matches_a_general_solver(shape):
    errors = correlated_errors(*shape)
    expected = solved_on_simplex(errors.T @ errors / len(errors))
    assert_allclose(combination_weights(errors, "simplex"), expected, atol=1e-5)


def test_simplex_is_optimal_with_far_more_models_than_rows():
    errors = correlated_errors(40, 2000) + 3
    weights = combination_weights(errors, "simplex")
    slopes = errors.T @ (errors @ weights)
    assert weights.min() >= 0
    assert_allclose(slopes[weights > 0], slopes.min())


def test_non_negative_covariance_matches_a_general_solver():
    errors = correlated_errors(200, 6)
    weights = combination_weights(errors, "covariance", non_negative=True)
    assert combination_weights(errors, "covariance").min() < 0
    assert_allclose(weights, solved_on_simplex(shrunk_moments(errors)), atol=1e-6)


@pytest.mark.parametrize("method", LEARNED)
def test_degenerate_errors_give_sensible_weights(method):
    noise = correlated_errors(20, 1)
    assert_allclose(combination_weights(np.c_[noise, 0 * noise], method), [0, 1])
    assert_allclose(combination_weights(np.zeros((5, 2)), method), [0.5, 0.5])
    assert_allclose(combination_weights(np.c_[noise, noise], method), [0.5, 0.5], atol=1e-5)
    assert_allclose(combination_weights(np.c_[noise, -noise], method), [0.5, 0.5], atol=0.006)


@pytest.mark.parametrize("method", LEARNED)
@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_scale_changes_nothing(method, scale):
    errors = correlated_errors(30, 2)
    expected = combination_weights(errors, method)
    assert_allclose(combination_weights(errors * scale, method), expected, atol=1e-12)


def test_a_diverged_model_leaves_the_others_ranked():
    assert_allclose(combination_weights([[1, 2, 1e300]]), [0.8, 0.2, 0], atol=1e-15)


@pytest.mark.parametrize("method", ["grid", "precision", "simplex"])
def test_row_weights_act_as_repeats(method):
    errors = correlated_errors(30, 2)
    counts = np.arange(30) % 4
    expected = combination_weights(errors.repeat(counts, axis=0), method)
    assert_allclose(combination_weights(errors, method, sample_weight=counts), expected)


@pytest.mark.parametrize("dtype", ["int8", "float32", "Int64", "double[pyarrow]"])
def test_frames_of_any_numeric_dtype(dtype):
    errors = pd.DataFrame({"a": [50, -50], "b": [100, 100]}, dtype=dtype)
    assert_allclose(combination_weights(errors), [0.8, 0.2])


@pytest.mark.parametrize(
    ("errors", "method", "message"),
    [
        (np.ones((4, 3)), "grid", "exactly two models, got 3"),
        (np.ones((4, 2)), "best", "method must be one of"),
        (np.ones(4), "equal", "table of rows by models"),
        (np.ones((0, 2)), "equal", "non-empty"),
        ([[1, 2], [3, np.nan]], "equal", "row 1, for model 1"),
        ([[1, 2], [np.inf, 1]], "simplex", "row 1, for model 0"),
        (pd.DataFrame({"a": [1, None]}, dtype="Int64"), "precision", "row 1, for model 0"),
        (np.broadcast_to(1.0, (3001, 3001)), "simplex", "at most 3,000"),
    ],
)
def test_bad_input_names_the_cause(errors, method, message):
    with pytest.raises(ValueError, match=message):
        combination_weights(errors, method)


@pytest.mark.filterwarnings("error")
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=6),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_any_finite_errors_give_finite_weights_that_sum_to_one(errors):
    errors.flags.writeable = False
    for method in METHODS:
        if method != "grid" or errors.shape[1] == 2:
            weights = combination_weights(errors, method)
            assert weights.sum() == pytest.approx(1)
            assert weights.min() >= 0 or method == "covariance"
