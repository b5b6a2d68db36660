"""Where fastens' own classes are stricter or cleverer, the adapters do as their libraries do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from fastens.compat import afml, mlfinpy, mlxtend, risklabai
from tests.compat.test_adapters import CLOSE, T1, Classifier, X, Y

BACKWARDS = X.index[::-1]
# Large enough that seeded fits would run on threads.
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(130, 40)))


def test_the_global_seed_gives_the_scores_of_a_plain_loop():
    model, y = RandomForestRegressor(2, max_depth=2), WIDE[0] + WIDE[1]
    np.random.seed(0)  # noqa: NPY002
    expected = [
        model.fit(WIDE.iloc[train], y[train], np.ones(len(train))).score(WIDE.iloc[test], y[test])
        for train, test in KFold(4).split(WIDE)
    ]
    np.random.seed(0)  # noqa: NPY002
    assert_allclose(
        mlfinpy.ml_cross_val_score(model, WIDE, y, KFold(4), scoring=r2_score), expected
    )


def test_the_global_seed_gives_the_variance_of_a_plain_loop():
    tree, rows = DecisionTreeRegressor(max_features=2), WIDE.to_numpy()
    bags = np.random.RandomState(1).randint(130, size=(12, 130))
    np.random.seed(0)  # noqa: NPY002
    predictions = [tree.fit(rows[bag], rows[bag, 0]).predict(rows) for bag in bags]
    np.random.seed(0)  # noqa: NPY002
    parts = mlxtend.bias_variance_decomp(tree, WIDE, WIDE[0], WIDE, WIDE[0], "mse", 12, 1)
    assert parts[2] == pytest.approx(np.var(predictions, axis=0).mean())


def test_a_scorer_gets_labelled_targets_and_weights_in_fold_order():
    calls = []

    def scorer(y_true, y_pred, sample_weight):
        calls.append(y_true)
        return sample_weight.sum()

    model = LogisticRegression(random_state=0)
    assert list(mlfinpy.ml_cross_val_score(model, X, Y, KFold(2), scoring=scorer)) == [60, 60]
    pd.testing.assert_series_equal(pd.concat(calls), Y, check_freq=False)
    assert mlfinpy.ml_cross_val_score(model, X, Y, KFold(2), scoring=lambda a, b: 1).sum() == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda y, w: afml.cvScore(LogisticRegression(), X, y, w, t1=T1),
        lambda y, w: Classifier(T1, CLOSE, random_state=0).fit(X, y, w).predict_proba(X),
        lambda y, w: (
            risklabai.BaggingClassifierAccuracy(3, random_state=0).fit(X, y).clf.predict(X)
        ),
        lambda y, w: risklabai.PurgedKFold(3, T1).backtest_predictions(
            LogisticRegression(), X, y, w
        )["Path 1"],
        lambda y, w: mlxtend.bias_variance_decomp(
            LogisticRegression(), X, Y, X, y, num_rounds=2, random_seed=0, sample_weight=w
        ),
    ],
)
def test_rows_match_by_position(call):
    weights = CLOSE[:120]
    assert_array_equal(call(Y.set_axis(BACKWARDS), weights.set_axis(BACKWARDS)), call(Y, weights))


@pytest.mark.parametrize(
    "cv", [mlfinpy.PurgedKFold(3, T1), mlfinpy.CombinatorialPurgedKFold(4, 2, T1)]
)
def test_mlfinpys_splitters_count_rows_and_read_no_labels(cv):
    assert_array_equal(next(cv.split(X.set_axis(BACKWARDS)))[0], next(cv.split(X))[0])
    with pytest.raises(ValueError, match="119"):
        next(cv.split(X[1:]))


def test_baggers_members_see_positions_and_keep_their_folds():
    constant = Classifier(T1, CLOSE, DummyClassifier(strategy="constant", constant=1), 2)
    assert set(constant.fit(X, Y + 1).predict(X)) == {2}
    calibrated = Classifier(T1, CLOSE, CalibratedClassifierCV(LogisticRegression(), cv=2), 1)
    assert calibrated.fit(X, Y)[0].cv == 2


def test_baggers_read_columns_as_mlfinpys_do():
    bagger, frame = Classifier(T1, CLOSE, random_state=0), X.set_axis([3, 1, 2], axis=1)
    expected = clone(bagger).fit(X, Y).predict(X)
    assert_array_equal(bagger.fit(frame, Y).predict(frame.set_axis([1, 2, 3], axis=1)), expected)
    assert bagger.estimators_samples_[0].shape == (120,)
    with pytest.raises(ValueError, match="infinity at row 0"):
        bagger.fit(X.assign(a=np.inf), Y)
    with pytest.raises(ValueError, match="must hold numbers"):
        bagger.fit(X.assign(a="text"), Y)


def test_risklabais_bootstrap_makes_its_draws():
    original = pytest.importorskip("RiskLabAI.data.weights")
    if not hasattr(original, "sequential_bootstrap"):
        pytest.skip("it came with RiskLabAI 3")
    matrix = afml.getIndMatrix(CLOSE.index, T1)
    for length in None, 0, 200:
        drawn = risklabai.sequential_bootstrap(matrix, length, 3)
        assert_array_equal(drawn, original.sequential_bootstrap(matrix, length, 3), strict=True)


def test_risklabais_bootstrap_refuses_an_empty_column():
    with pytest.raises(ValueError, match="no 1 in column 1"):
        risklabai.sequential_bootstrap([[1, 0], [1, 0]])
