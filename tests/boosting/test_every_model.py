"""What all ten boosted estimators promise."""

import warnings

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import check_estimator

import fastens

NAMES = [
    kind + task
    for kind in ("AdaBoost", "GLMBoost", "GAMBoost", "TreeBoost", "GradientBoosting")
    for task in ("Classifier", "Regressor")
]
pytestmark = pytest.mark.parametrize("name", NAMES)

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X[:, 0] + X[:, 1] ** 2
EXTREMES = st.sampled_from([0, 1, -1, 0.1, 1e-99, 5e-324, 1e99, -1e308, 1e308, np.inf, np.nan])


def make(name, **settings):
    model = getattr(fastens, name)(**{"n_estimators": 10} | settings)
    return model.set_params(random_state=0) if name.startswith("Ada") else model


def targets(model, y=Y):
    return y > 0.5 if is_classifier(model) else y


def scores(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.thorough
def test_scikit_learn_checks(name):
    reason = "as in mboost, features are centred on their unweighted means"
    excused = {"check_sample_weight_equivalence_on_dense_data": reason} if "GLM" in name else None
    # A leaf's least size counts rows, so only a size of one lets weights stand in for repeats.
    settings = {"min_samples_leaf": 1, "max_depth": 2} if "Gradient" in name else {}
    check_estimator(make(name, n_estimators=30, **settings), expected_failed_checks=excused)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rate", [5e-324, 1e-12, 1.0, 2.0, 1e3, 1e100])
def test_extreme_rates_give_finite_results(name, rate):
    model = make(name, learning_rate=rate, n_estimators=40)
    for y in Y, X[:, 0]:  # The second gives separable classes.
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            model.fit(X, targets(model, y))
            assert np.isfinite(scores(model, X)).all()
            assert np.isfinite(model.feature_importances_).all()


def test_memory_layout_changes_nothing(name):
    model = make(name)
    expected = scores(model.fit(X, targets(model)), X)
    misaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    for layout in np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], misaligned, X.tolist():
        np.testing.assert_allclose(scores(model.fit(layout, targets(model)), layout), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(data=st.data(), n_rows=st.integers(0, 6))
def test_hostile_values_give_finite_results_or_a_clear_error(name, data, n_rows):
    def draw(*shape):
        wild = data.draw(st.integers(0, 2)) == 0
        return data.draw(arrays(float, shape, elements=EXTREMES if wild else st.floats(0, 1)))

    model = make(name)
    X, y, weights, X_test = draw(n_rows, 2), draw(n_rows), draw(n_rows), draw(3, 2)
    try:
        predicted = scores(model.fit(X, targets(model, y), weights), X_test)
    except ValueError as error:
        assert any(word in str(error) for word in ("X ", "y ", "sample_weight", "0 sample"))
    else:
        assert np.isfinite(predicted).all()


@pytest.mark.slow
def test_a_cluster_gives_identical_results(name, client):
    model = make(name, **{"resample": True} if name.startswith("Ada") else {"cv": 3})
    y, weights = targets(model), np.linspace(0, 1, len(X))
    expected = scores(model.fit(X, y, weights), X)
    n_transitions = client.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.transition_counter
    )
    with fastens.use_dask(client):
        model.fit(X, y, weights)
    n_after = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.transition_counter)
    assert (n_after > n_transitions) != name.startswith(("Tree", "Gradient"))  # These stay here.
    np.testing.assert_array_equal(scores(model, X), expected)
    with fastens.use_dask(client):
        lazy = dask.array.from_array(X, chunks=(50, 3))
        np.testing.assert_allclose(scores(model.fit(lazy, y, weights), lazy).compute(), expected)
