import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastens import WeightedAverageClassifier, WeightedAverageRegressor
from fastens._data.dataset import Dataset
from fastens.combining.default_members import cautious_weights
from fastens.combining.ridge import AutoRidgeClassifier, AutoRidgeRegressor
from tests.markets import market


def test_weights_leave_equality_only_for_a_clear_lead():
    _, y, spans = market(2_000)
    own = np.column_stack([market(2_000, seed=seed)[1] for seed in (1, 2, 3)])
    held_out = Dataset(y[:, None], y, None, spans)
    assert cautious_weights(y[:, None] + 0.1 * own, held_out) == pytest.approx(
        [1 / 3] * 3, abs=0.15
    )
    assert cautious_weights(y[:, None] + [0, 3, 3] * own, held_out)[0] > 0.9


def test_a_named_method_is_obeyed():
    X, y, spans = market(400, horizon=5, strength=2)
    model = WeightedAverageRegressor(method="equal", random_state=0).fit(X, y, spans=spans)
    assert model.weights_ == pytest.approx([1 / 3] * 3)
    assert model.estimators is None


def test_prefit_needs_members():
    with pytest.raises(ValueError, match="prefit' needs estimators"):
        WeightedAverageRegressor(cv="prefit").fit(*market(50)[:2])


def test_rows_sorted_by_class_are_learned_without_spans():
    X, y = load_iris(return_X_y=True)
    model = WeightedAverageClassifier(random_state=0).fit(X, np.array(["a", "b", "c"])[y])
    assert model.score(X, np.array(["a", "b", "c"])[y]) > 0.95
    assert AutoRidgeClassifier().fit(X, y).score(X, y) > 0.8


@pytest.mark.filterwarnings("error")
def test_the_linear_member_reads_infinity_as_the_end_of_the_order():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    X = np.where(abs(x) > 2, x * np.inf, x)  # More rows than the clipped tails hold.
    model = AutoRidgeRegressor().fit(X, x[:, 0])
    assert model.score(X, x[:, 0]) > 0.97
    assert model.predict([[np.inf]]) == model.predict([[9.0]])


@pytest.mark.parametrize("shape", [(300, 5), (60, 100)])
def test_the_linear_member_is_a_ridge_on_clipped_standardised_features(shape):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, shape), rng.uniform(1, 3, shape[0])
    y = X[:, 0] + rng.normal(size=len(X))
    model = AutoRidgeRegressor().fit(X, y, weights)
    clipped = np.clip(X, model.lower_, model.upper_)
    centred = clipped - np.average(clipped, 0, weights)
    design = centred / np.sqrt(np.average(centred**2, 0, weights))
    ridge = Ridge(model.alpha_ * weights.sum()).fit(design, y, weights)
    expected = ridge.intercept_ + model.shrinkage_ * design @ ridge.coef_
    assert model.predict(X) == pytest.approx(expected)
    assert np.array_equal(model.predict(sparse.csr_array(X)), model.predict(X))
    assert np.array_equal(model.predict(X[7:8]), model.predict(X)[7:8])


def test_its_probabilities_are_near_those_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5_000, 3))
    y = 2 * X[:, 0] - X[:, 1] + rng.logistic(size=len(X)) > 0
    ours, theirs = (
        m.fit(X, y).predict_proba(X) for m in (AutoRidgeClassifier(), LogisticRegression())
    )
    assert np.abs(ours - theirs).mean() < 0.02


def test_levels_have_effects_and_gaps_have_none():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=900), "kind": ["a", "b", "c"] * 300})
    model = AutoRidgeRegressor().fit(X, X["x"] + 3 * (X["kind"] == "b"))
    new = pd.DataFrame({"x": [1, 1, np.nan], "kind": ["b", "c", "c"]})
    assert model.predict(new) == pytest.approx([4, 1, X["x"].mean()], abs=0.05)
    unseen = model.predict(new.assign(kind="z"))
    assert np.array_equal(unseen, model.predict(new.assign(kind=pd.Categorical([None] * 3))))


@parametrize_with_checks(
    [AutoRidgeRegressor(), AutoRidgeClassifier()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows change the folds"
        for kind in ("dense", "sparse")
    },
)
def test_the_linear_member_follows_the_protocol(estimator, check):
    check(estimator)
