import numpy as np
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from fastens import DecisionTreeClassifier, DecisionTreeRegressor

X = np.random.default_rng(0).integers(20, size=(300, 3)).astype(float)
LABELS = np.array(["up", "flat", "down"])[(X[:, 0] + X[::-1, 1]).astype(int) // 14]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_scikit_learn_conventions(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("class_weight", ["balanced", {"up": 3, "down": 0.5}])
def test_class_weight_follows_scikit_learn(class_weight):
    ours, theirs = (
        kind(max_depth=2, class_weight=class_weight).fit(X, LABELS, 1 + X[:, 0]).predict_proba(X)
        for kind in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("criterion", "poisson"),
        ("max_depth", 0),
        ("max_depth", 2.5),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("min_weight_fraction_leaf", 0.6),
        ("max_features", "auto"),
        ("max_features", 1.5),
        ("max_features", True),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", np.nan),
        ("max_bins", 256),
        ("splitter", "worst"),
        ("monotonic_cst", [1, 0]),
        ("categorical_features", "all"),
        ("class_weight", "balanced_subsample"),
        ("class_weight", {"up": -1}),
        ("class_weight", [{}, {}]),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_earlier_fit(name, value):
    model = DecisionTreeClassifier().fit(X, LABELS)
    before = model.predict(X)
    with pytest.raises((TypeError, ValueError), match=name):
        model.set_params(**{name: value}).fit(X[:, :2], LABELS)
    assert_array_equal(model.predict(X), before)


def test_huge_limits_mean_no_limit():
    huge = dict.fromkeys(["max_depth", "max_features", "max_leaf_nodes"], 10**30)
    assert DecisionTreeRegressor(**huge).fit(X, X[:, 0]).get_n_leaves() == 20
    assert DecisionTreeRegressor(min_samples_leaf=10**30).fit(X, X[:, 0]).get_n_leaves() == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_infinities_are_the_ends_of_the_order_and_are_not_missing(dtype, offset):
    x = np.array([-np.inf, offset, offset + 2**17, offset + 2**17 + 1, np.inf, np.nan], dtype)
    y = [0, 1, 2, 2, 3, 4]
    for n_copies in 1, 20:  # A few rows take another route than many.
        rows = x.repeat(n_copies)[:, None]
        model = DecisionTreeRegressor().fit(rows, np.repeat(y, n_copies))
        assert_array_equal(model.predict(rows), np.repeat(y, n_copies))
    model = DecisionTreeRegressor().fit([[1], [2], [np.nan]], [1, 2, 9])
    assert model.predict([[-np.inf], [np.inf], [np.nan]]).tolist() == [1, 2, 9]


def test_targets_whose_sum_could_overflow_are_refused():
    with pytest.raises(ValueError, match="y must be at most 1e"):
        DecisionTreeRegressor().fit([[0], [1]], [0, -1e308])


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=12), st.booleans())
def test_extreme_numbers_give_predictions_within_the_targets(data, shape, two_outputs):
    X = data.draw(arrays(float, shape, elements=st.floats(allow_infinity=False)))
    y = data.draw(arrays(float, (shape[0], 1 + two_outputs), elements=st.floats(-1e300, 1e300)))
    weights = data.draw(arrays(float, shape[0], elements=st.floats(5e-324, 1.7e308)))
    model = DecisionTreeRegressor().fit(X, y, weights)
    assert (abs(model.predict(X)) <= abs(y).max() * (1 + 1e-12)).all()
    assert np.isfinite(model.feature_importances_).all()
    labels = np.sign(y) if two_outputs else y > 0
    shares = DecisionTreeClassifier().fit(X, labels, weights).predict_proba(X)
    assert_allclose(np.sum(shares[0] if two_outputs else shares, axis=1), 1)
