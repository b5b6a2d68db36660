import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeRegressor

from fastens import (
    GAMBoostClassifier,
    GAMBoostRegressor,
    GLMBoostClassifier,
    GLMBoostRegressor,
    PurgedKFold,
    Spans,
    TreeBoostClassifier,
    TreeBoostRegressor,
)
from tests.naive.boosting import componentwise, line_hat, spline_hat

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + RNG.normal(0, 0.5, 150)
WEIGHTS = RNG.exponential(size=150) * (np.arange(150) % 10 > 0)

regressors = pytest.mark.parametrize(
    "kind", [GLMBoostRegressor, GAMBoostRegressor, TreeBoostRegressor]
)
classifiers = pytest.mark.parametrize(
    "kind", [GLMBoostClassifier, GAMBoostClassifier, TreeBoostClassifier]
)


@pytest.mark.parametrize("n_features", [3, 100, 130])  # One batch of Gram columns, two, and none.
def test_lines_equal_the_textbook(n_features):
    X = np.random.default_rng(1).normal(3, 1, (110, n_features))
    y, weights = Y[:110] + X[:, 2], WEIGHTS[:110]
    hats = [line_hat(column, weights) for column in (np.ones(110), *(X - X.mean(axis=0)).T)]
    fitted, chosen = componentwise(hats, y, weights, np.average(y, weights=weights), 60, 0.5)
    model = GLMBoostRegressor(60, 0.5).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), fitted, atol=1e-9)
    np.testing.assert_allclose(model.coef_path_[-1], model.coef_)
    assert (model.selected_ + 1).tolist() == chosen
    assert model.train_loss_[-1] == pytest.approx(np.average((y - fitted) ** 2, weights=weights))


@pytest.mark.parametrize(("n_knots", "freedom"), [(1, 3), (7, 2.5), (40, 9)])
def test_splines_equal_the_textbook(n_knots, freedom):
    hats = [spline_hat(column, WEIGHTS, n_knots, freedom) for column in X.T]
    fitted, chosen = componentwise(hats, Y, WEIGHTS, X[:, 3], 30)
    model = GAMBoostRegressor(30, n_knots=n_knots, degrees_of_freedom=freedom)
    model.fit(X, Y, WEIGHTS, offset=X[:, 3])
    np.testing.assert_allclose(model.predict(X, offset=X[:, 3]), fitted, atol=1e-7)
    assert model.selected_.tolist() == chosen


def test_trees_equal_the_textbook():
    fitted = np.full(150, np.average(Y, weights=WEIGHTS))
    for _ in range(10):
        tree = DecisionTreeRegressor(max_depth=2).fit(X, Y - fitted, WEIGHTS)
        fitted += 0.1 * tree.predict(X)
    predicted = TreeBoostRegressor(10).fit(X, Y, WEIGHTS).predict(X)
    np.testing.assert_allclose(predicted[WEIGHTS > 0], fitted[WEIGHTS > 0])


@pytest.mark.parametrize("n_values", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("n_rows", [60, 60_000])
def test_splines_fit_the_means_of_a_feature_with_few_values(n_values, n_rows):
    values, means = np.array([0.3, 1.7, 2.1, 5.0, 6.2]), np.array([1.0, -2.0, 3.0, 0.0, 2.0])
    level = np.arange(n_rows) % n_values
    model = GAMBoostRegressor(300, 1.0).fit(values[level, None], means[level])
    np.testing.assert_allclose(model.predict(values[:n_values, None]), means[:n_values], atol=0.05)
    between = model.predict(np.linspace(0.3, values[n_values - 1])[:, None])
    assert np.abs(between).max() < 15
    assert np.isinf(model.penalties_[0]) == (n_values <= 2)


def test_partial_effects_add_up_and_find_the_curve():
    model = GAMBoostRegressor(300).fit(X, Y)
    effects = model.partial_effects(X)
    np.testing.assert_allclose(effects.sum(axis=1) + model.intercept_, model.predict(X))
    assert np.corrcoef(effects[:, 1], np.sin(2 * X[:, 1]))[0, 1] > 0.95


@regressors
@pytest.mark.parametrize(("x_unit", "x_shift", "y_unit"), [(1e-6, 0, 1e-6), (1e3, 1e9, 1e8)])
def test_units_change_nothing_else(kind, x_unit, x_shift, y_unit):
    rescaled = X * x_unit + x_shift
    predicted = kind(30).fit(rescaled, Y * y_unit, WEIGHTS * 1e-200).predict(rescaled) / y_unit
    np.testing.assert_allclose(predicted, kind(30).fit(X, Y, WEIGHTS).predict(X), atol=1e-7)


@classifiers
def test_stages_are_shorter_fits(kind):
    y = np.where(Y > 0, "up", "down")
    model, shorter = kind(12).fit(X, y), kind(5).fit(X, y)
    stages = list(model.staged_decision_function(X))
    assert len(stages) == 12
    np.testing.assert_allclose(stages[4], shorter.decision_function(X))
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))
    np.testing.assert_array_equal(list(model.staged_predict(X))[4], shorter.predict(X))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(stages[-1]))
    assert set(model.feature_importances_.argsort()[-2:]) == {0, 1}


@regressors
def test_an_offset_continues_another_fit(kind):
    offset = kind(10).fit(X, Y).predict(X)
    before = offset.copy()
    model = kind(15).fit(X, Y, offset=offset)
    np.testing.assert_allclose(model.predict(X, offset), kind(25).fit(X, Y).predict(X), atol=1e-9)
    np.testing.assert_array_equal(offset, before)
    np.testing.assert_allclose(model.predict(X, offset=0), model.predict(X, offset) - offset)
    for call in model.predict, model.staged_predict, lambda X: model.score(X, Y):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call(X)


@pytest.mark.parametrize("outlier", [60.0, -1e4, 1e12])
@pytest.mark.parametrize("weight", [0, 1])
def test_an_outlier_does_not_flatten_a_curve(outlier, weight):
    expected = GAMBoostRegressor().fit(X[1:], Y[1:]).predict(X[1:])
    spoiled, weights = X.copy(), np.r_[weight, np.ones(149)]
    spoiled[0, :2] = outlier
    model = GAMBoostRegressor().fit(spoiled, Y, weights)
    assert np.abs(model.predict(X[1:]) - expected).mean() < (0.05 if weight else 1e-9)
    errors = model.predict(spoiled) - Y
    assert model.train_loss_[-1] == pytest.approx(np.average(errors**2, weights=weights))


def test_an_outlier_does_not_flatten_a_feature_that_is_seldom_set():
    column = np.r_[np.zeros(2000), np.linspace(1, 2, 15), 1e9]
    model = GAMBoostRegressor().fit(column[:, None], column > 0)
    np.testing.assert_allclose(model.predict([[0], [1.5]]), [0, 1], atol=0.1)


def test_an_outlier_of_weight_zero_does_not_flatten_a_line():
    spoiled = np.vstack([np.full(4, 1e9), X[1:]])
    model = GLMBoostRegressor().fit(spoiled, Y, np.arange(150) > 0)
    np.testing.assert_allclose(model.coef_, GLMBoostRegressor().fit(X[1:], Y[1:]).coef_)


@regressors
def test_spans_make_the_folds_purged(kind):
    spans = Spans(np.arange(150), np.arange(150) + 20)
    purged = list(PurgedKFold(3).split(X, spans=spans))
    model = kind(20, cv=3).fit(X, Y, spans=spans)
    np.testing.assert_array_equal(model.cv_loss_, kind(20, cv=purged).fit(X, Y).cv_loss_)
    assert not np.allclose(model.cv_loss_, kind(20, cv=3).fit(X, Y).cv_loss_)
    np.testing.assert_array_equal(model.predict(X), kind(model.n_estimators_).fit(X, Y).predict(X))


def test_held_out_losses_use_weights_and_offsets():
    train, test, offset = np.arange(100), np.arange(100, 150), X[:, 0]
    model = TreeBoostRegressor(8, cv=[(train, test)]).fit(X, Y, WEIGHTS, offset=offset)
    fold = TreeBoostRegressor(8).fit(X[train], Y[train], WEIGHTS[train], offset=offset[train])
    stages = [offset[test], *fold.staged_predict(X[test], offset[test])]
    expected = np.average((stages - Y[test]) ** 2, axis=1, weights=WEIGHTS[test])
    np.testing.assert_allclose(model.cv_loss_[0], expected)


@regressors
def test_cross_validation_can_choose_no_rounds(kind):
    y = np.where(np.arange(150) < 75, X[:, 0], -X[:, 0])  # Each half misleads the other.
    model = kind(10, cv=2).fit(X, y)
    assert model.n_estimators_ == 0
    assert model.predict(X) == pytest.approx(y.mean())
    assert not model.feature_importances_.any()


def test_folds_without_weight_are_left_out():
    assert len(GLMBoostRegressor(cv=3).fit(X, Y, np.arange(150) >= 50).cv_loss_) == 2
    with pytest.raises(ValueError, match="no fold of cv"):
        GLMBoostRegressor(cv=3).fit(X, Y, np.arange(150) >= 100)


@regressors
def test_a_constant_feature_has_no_effect(kind):
    model = kind(20).fit(np.c_[np.full(150, 0.1), X], Y)
    expected = kind(20).fit(X, Y).predict(X)
    np.testing.assert_allclose(model.predict(np.c_[np.full(150, 7.0), X]), expected)
    flat = kind(20).fit(np.full((150, 1), 0.1), Y, offset=0.0)
    assert flat.predict([[0.1], [9.0]], offset=0.0) == pytest.approx(Y.mean() * (1 - 0.9**20))


@regressors
def test_a_diverging_rate_stops_with_a_warning(kind):
    with pytest.warns(ConvergenceWarning, match="learning_rate=50 diverges"):
        model = kind(learning_rate=50).fit(X, Y)
    assert model.predict(X) == pytest.approx(Y.mean())


@pytest.mark.parametrize("kind", [GLMBoostRegressor, GAMBoostRegressor])
def test_errors_name_the_column_and_keep_the_earlier_fit(kind):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = kind(5).fit(frame, Y)
    before = model.predict(frame)
    holed = frame.astype("Float64")
    holed.loc[7, "c"] = pd.NA
    for call in model.predict, lambda frame: model.fit(frame, Y):
        with pytest.raises(ValueError, match="NaN at row 7, column 'c'"):
            call(holed)
    with pytest.raises(ValueError, match="column 'b' runs from"):
        model.fit(frame.assign(b=frame.b * 1e200), Y)
    np.testing.assert_array_equal(model.predict(frame), before)


def test_trees_learn_from_missing_values():
    holed = np.where(Y[:, None] > 0, np.nan, X)
    assert TreeBoostClassifier(10).fit(holed, Y > 0).score(holed, Y > 0) == 1


@classifiers
def test_models_keep_no_training_rows(kind):
    few, many = (kind(10).fit(np.tile(X, (n, 1)), np.tile(Y > 0, n)) for n in (1, 50))
    assert len(pickle.dumps(many)) < 1.1 * len(pickle.dumps(few))


def test_scores_take_the_offset():
    offset = X[:, 0]
    model = GLMBoostRegressor(5).fit(X, Y, offset=offset)
    errors = Y - model.predict(X, offset)
    assert model.score(X, Y, offset=offset) == pytest.approx(1 - np.mean(errors**2) / Y.var())
    model = GLMBoostClassifier(5).fit(X, Y > 0, offset=offset)
    right = model.predict(X, offset) == (Y > 0)
    assert model.score(X, Y > 0, WEIGHTS, offset) == pytest.approx(right @ WEIGHTS / WEIGHTS.sum())


def test_log_probabilities_stay_finite():
    model = GLMBoostClassifier(5).fit(X, Y > 0, offset=np.array(0.0))
    np.testing.assert_allclose(model.predict_log_proba(X, 0), np.log(model.predict_proba(X, 0)))
    np.testing.assert_allclose(model.predict_log_proba(X, 1e4)[:, 0], -1e4, rtol=1e-3)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="one class only, up"):
        GLMBoostClassifier().fit(X, ["up"] * 150)


def test_a_masked_cell_is_missing():
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        GLMBoostRegressor().fit(np.ma.masked_equal(X, X[2, 1]), Y)
