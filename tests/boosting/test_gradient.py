import pickle
import threading
from concurrent.futures import CancelledError

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastens import GradientBoostingClassifier, GradientBoostingRegressor, PurgedKFold, Spans
from fastens._threads.pool import thread_budget
from fastens.boosting.gradient import descent, layout

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + RNG.normal(0, 0.5, 600)
LABELS = np.digitize(Y, [-0.7, 0.7]) - 1
WEIGHTS = RNG.exponential(size=600) * (np.arange(600) % 10 > 0)
SPANS = Spans(np.arange(600), np.arange(600) + 10)
CHANCE = {
    "max_samples": 0.5,
    "max_features": 0.7,
    "max_features_per_tree": 0.8,
    "random_thresholds": True,
    "random_state": 0,
}


def tall(n_rows, n_features=5):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.5, n_rows)


@pytest.mark.parametrize("n_features", [20, 100])  # Threads share the rows, and then the columns.
@pytest.mark.parametrize(
    "settings", [{}, CHANCE, {"loss": "huber"}, {"loss": "quantile", "quantile": 0.2, **CHANCE}]
)
def test_threads_change_no_bit(n_features, settings):
    X, y = tall(19_001, n_features)
    X[::7, 0], weights = np.nan, np.abs(X[:, 2]) if settings else None
    one, *others = (
        GradientBoostingRegressor(3, max_leaf_nodes=4, n_jobs=n, **settings).fit(X, y, weights)
        for n in (1, 2, 3)
    )
    for model in others:
        np.testing.assert_array_equal(model.predict(X), one.predict(X))
        np.testing.assert_array_equal(model.train_loss_, one.train_loss_)


@pytest.mark.parametrize("settings", [{"max_samples": None}, CHANCE])
@pytest.mark.parametrize("spans", [None, SPANS])
def test_a_shorter_fit_is_the_start_of_a_longer_one(settings, spans, monkeypatch):
    longer = GradientBoostingClassifier(12, **settings).fit(X, LABELS, WEIGHTS, spans)
    monkeypatch.setattr(descent, "_CALL_WORK", 1)  # So each round is a call of its own.
    shorter = GradientBoostingClassifier(5, **settings).fit(X, LABELS, WEIGHTS, spans)
    stages = list(longer.staged_predict_proba(X))
    assert len(stages) == 12
    np.testing.assert_array_equal(stages[-1], longer.predict_proba(X))
    np.testing.assert_array_equal(stages[4], shorter.predict_proba(X))
    start = longer._first(5)
    np.testing.assert_array_equal(start.predict_proba(X), stages[4])
    np.testing.assert_array_equal(start.train_loss_, shorter.train_loss_)
    np.testing.assert_array_equal(start.feature_importances_, shorter.feature_importances_)


def test_a_carried_root_does_not_drift(monkeypatch):
    X, y = tall(6000)
    model = GradientBoostingRegressor(40, max_leaf_nodes=4)
    carried = model.fit(X, y).predict(X)
    monkeypatch.setattr(layout.Layout, "may_carry", False)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), carried)


def test_a_cancelled_fit_ends_with_all_its_threads():
    stop, n_threads = threading.Event(), threading.active_count()
    model, timer = GradientBoostingRegressor(10**6, n_jobs=2), threading.Timer(0.2, stop.set)
    timer.start()
    with thread_budget(2, stop), pytest.raises(CancelledError):
        model.fit(*tall(20_000, 20))
    timer.join()
    assert threading.active_count() <= n_threads
    assert not hasattr(model, "ensemble_")


def test_a_wild_target_hides_nothing_of_the_others():
    X, y = tall(20_000)
    X[:, 4] = np.arange(len(y)) < 40
    settings = {"n_estimators": 8, "learning_rate": 0.5, "max_depth": 4}
    # With an offset, the other rows start from the same scores whatever the wild ones are.
    wild, mild = (
        GradientBoostingRegressor(**settings).fit(X, np.where(X[:, 4], size, y), offset=0)
        for size in (1e9, 1e4)
    )
    np.testing.assert_allclose(wild.predict(X[40:], 0), mild.predict(X[40:], 0), atol=1e-9)


@pytest.mark.parametrize("classify", [False, True])
def test_rows_a_trillion_times_lighter_are_still_fitted(classify):
    X, y = tall(20_000)
    X[:, 4] = heavy = np.arange(len(y)) % 2
    y = np.where(heavy, 3.0, y)
    if classify:
        y = np.where(heavy, np.arange(len(y)) % 4 == 1, y > 0)
        X[heavy == 1, :4] = 0
    kind = GradientBoostingClassifier if classify else GradientBoostingRegressor
    light = X[heavy == 0], y[heavy == 0]
    model = kind(15, learning_rate=0.5, max_leaf_nodes=8).fit(X, y, np.where(heavy, 1e6, 1e-6))
    alone = kind(15, learning_rate=0.5, max_leaf_nodes=7).fit(*light)
    assert model.score(*light) == pytest.approx(alone.score(*light), abs=0.01)


@pytest.mark.parametrize("n_planes", [2, 3])
def test_wider_cells_grow_the_same_trees(n_planes, monkeypatch):
    holed = np.where(X > 1, np.nan, X)
    model = GradientBoostingClassifier(5, max_leaf_nodes=5)
    expected = model.fit(holed, Y > 0, WEIGHTS + 0.1).predict_proba(holed)
    monkeypatch.setattr(descent, "cell_units", lambda _, *rest: layout.cell_units(n_planes, *rest))
    np.testing.assert_allclose(
        model.fit(holed, Y > 0, WEIGHTS + 0.1).predict_proba(holed), expected
    )


@pytest.mark.parametrize("n_rows", [2, 5000, 5 * 10**6, 2**30])
@pytest.mark.parametrize("curved", [False, True])
def test_no_sum_outgrows_its_bits(n_rows, curved):
    units = layout.cell_units(1, n_rows, 20, curved)
    assert 8 * n_rows <= units.pull_room <= 2 ** (63 - int(units.pull_shift)) - n_rows / 2
    most = (int(units.curvature_room) + n_rows) * int(units.quantum) + n_rows
    assert most <= int(units.curvature_mask) % 2**63


def test_leaves_keep_their_least_rows_where_counts_wrap_around():
    X, y = tall(30_000)
    X[:, 2:] = X[:, 2:].round()
    model = GradientBoostingClassifier(10, learning_rate=1.0).fit(X, y > 2.5)
    for tree, leaves in zip(model.ensemble_.trees, model.ensemble_.apply(X).T, strict=True):
        np.testing.assert_array_equal(np.bincount(leaves), tree.n_rows)
        np.testing.assert_array_equal(tree.weights, tree.n_rows)
        assert tree.n_rows.min() >= 20


def test_a_tree_may_have_more_leaves_than_a_byte_can_number():
    model = GradientBoostingRegressor(1, learning_rate=1, max_leaf_nodes=None, min_samples_leaf=1)
    np.testing.assert_allclose(model.fit(X, Y).predict(X), Y, atol=1e-5)
    assert model.train_loss_[-1] < 1e-10


@pytest.mark.parametrize("spans", [None, SPANS])
def test_a_round_sees_its_bag_and_moves_every_row(spans):
    model = GradientBoostingRegressor(60, max_samples=150, min_samples_leaf=5, random_state=0)
    model.fit(X, Y, spans=spans)
    assert model.max_samples_ == 150
    assert all(tree.weights.sum() == 150 for tree in model.ensemble_.trees)
    repeats = any(tree.n_rows.sum() < 150 for tree in model.ensemble_.trees)
    assert repeats == (spans is not None)
    assert model.train_loss_[-10:].mean() == pytest.approx(np.var(Y - model.predict(X)), rel=0.2)
    assert model.score(X, Y) > 0.85


def test_features_are_drawn_by_tree_or_by_split():
    def n_used(**settings):
        model = GradientBoostingRegressor(30, random_state=0, **settings).fit(X, Y)
        assert model.feature_importances_.all()
        return max(len(set(tree.features)) for tree in model.ensemble_.trees)

    assert n_used(max_features_per_tree=2) == 2
    assert n_used(max_features=1) == 5
    stumps = GradientBoostingRegressor(30, max_depth=1, max_features=1, random_state=0).fit(X, Y)
    assert len({tree.features[0] for tree in stumps.ensemble_.trees}) == 5


def test_random_thresholds_follow_the_seed():
    def roots(seed):
        model = GradientBoostingRegressor(40, learning_rate=1e-6, random_thresholds=True)
        model.set_params(random_state=seed).fit(X[:, :1], Y)
        return [tree.thresholds[0] for tree in model.ensemble_.trees]

    assert roots(0) == roots(0) != roots(1)
    assert np.std(roots(0)) > 0.5


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
@pytest.mark.parametrize("settings", [{}, CHANCE])
def test_constrained_features_move_predictions_one_way(loss, settings):
    model = GradientBoostingRegressor(30, loss=loss, min_samples_leaf=3, **settings)
    model.set_params(monotonic_cst=[1, -1, 0, 0, 0]).fit(X, Y - Y.min(), WEIGHTS)
    for feature, sign in (0, 1), (1, -1):
        grid = np.repeat(X[:40, None], 50, axis=1)
        grid[:, :, feature] = np.linspace(-3, 3, 50)
        steps = sign * np.diff(model.predict(grid.reshape(-1, 5)).reshape(40, 50))
        assert steps.min() >= 0 < steps.max()


def test_huber_learns_a_target_that_is_nearly_always_zero():
    y = np.where(X[:, 0] > 1.6, 5.0, 0.0)
    assert np.mean(y == 0) > 0.9
    model = GradientBoostingRegressor(loss="huber", min_samples_leaf=3).fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("n_levels", [12, 400])
def test_categories_are_split_into_sets(n_levels):
    rng = np.random.default_rng(0)
    effects, level = rng.normal(size=n_levels), rng.zipf(1.3, 8000) % n_levels
    names = pd.Categorical(np.where(level == 3, None, level.astype(str)))
    frame = pd.DataFrame({"name": names, "noise": rng.normal(size=8000)})
    model = GradientBoostingRegressor(40, learning_rate=0.5, max_leaf_nodes=4)
    errors = model.fit(frame, effects[level]).predict(frame) - effects[level]
    assert np.mean(errors**2) == pytest.approx(model.train_loss_[-1])
    assert np.abs(errors[level < 12]).mean() < 0.05


@pytest.mark.parametrize("settings", [{}, {"max_features": 1, "max_samples": 0.8}, {"cv": 2}])
def test_every_level_of_a_large_category_is_learned(settings):
    rng = np.random.default_rng(0)
    level, x = rng.permutation(36_000) % 600, rng.normal(size=36_000)
    frame = pd.DataFrame({"name": pd.Categorical(np.where(level == 3, None, level)), "x": x})
    effects = rng.choice([-1.0, 1.0], 600)
    model = GradientBoostingRegressor(30, learning_rate=0.5, monotonic_cst={"x": 1}, **settings)
    predicted = model.fit(frame, effects[level] + x / 4).predict(frame.assign(x=0.0))
    np.testing.assert_allclose(predicted, effects[level], atol=0.3)


@pytest.mark.parametrize("scale", [1e-6, 1e9, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_noise_column_of_many_levels_costs_little_on_new_rows(scale, weighted):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=20_000), rng.lognormal(size=20_000) if weighted else None
    frame = pd.DataFrame({"x": x, "name": pd.Categorical(rng.integers(400, size=len(x)))})
    y = x / 2 + rng.normal(size=len(x))
    model = GradientBoostingRegressor(20) if scale else GradientBoostingClassifier(20)
    y, new = y * scale if scale else y > 0, frame.assign(name=frame["name"].array[::-1])

    def error(columns):
        model.fit(frame[columns], y, weights)
        X = new[columns]
        return np.mean(((model.predict(X) if scale else model.predict_proba(X)[:, 1]) - y) ** 2)

    assert error(["x", "name"]) < 1.02 * error(["x"])


def test_missing_and_infinite_values_are_predicted_as_they_were_fitted():
    holed = np.select([Y[:, None] > 1, X < -1.5, X > 1.5], [np.nan, -np.inf, np.inf], X)
    model = GradientBoostingRegressor(20).fit(holed, Y)
    assert np.mean((model.predict(holed) - Y) ** 2) == pytest.approx(model.train_loss_[-1])


@pytest.mark.parametrize("labels", [[-1, 0, 1], ["down", "flat", "up"], [2.0, 5.0, 7.0]])
def test_any_labels_give_the_same_model(labels):
    y = np.array(labels)[LABELS + 1]
    model = GradientBoostingClassifier(10).fit(X, y)
    expected = GradientBoostingClassifier(10).fit(X, LABELS + 1)
    np.testing.assert_array_equal(model.predict(X), np.array(labels)[expected.predict(X)])
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(model.train_loss_[-1])
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(model.predict_proba(X)))


def test_ten_classes_are_learned():
    X, y = load_digits(return_X_y=True)
    assert GradientBoostingClassifier(25).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.92


def test_class_weights_multiply_the_rows_weights():
    totals = np.bincount(LABELS + 1, WEIGHTS)
    expected = GradientBoostingClassifier(5).fit(X, LABELS, WEIGHTS / totals[LABELS + 1])
    for class_weight in "balanced", dict(zip([-1, 0, 1], 1 / totals, strict=True)):
        model = GradientBoostingClassifier(5, class_weight=class_weight).fit(X, LABELS, WEIGHTS)
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_rows_of_weight_zero_play_no_part():
    kept, model = WEIGHTS > 0, GradientBoostingRegressor(10, **CHANCE)
    expected = model.fit(X[kept], Y[kept], WEIGHTS[kept], SPANS[np.flatnonzero(kept)]).predict(X)
    model.fit(np.where(kept[:, None], X, 1e9), np.where(kept, Y, 1e30), WEIGHTS, SPANS)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_an_offset_continues_a_fit_of_many_classes():
    offset = GradientBoostingClassifier(4).fit(X, LABELS).decision_function(X)
    model = GradientBoostingClassifier(3).fit(X, LABELS, offset=offset)
    expected = GradientBoostingClassifier(7).fit(X, LABELS).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X, offset), expected)
    with pytest.raises(ValueError, match="a column a class"):
        model.predict(X, offset[:, 0])


def test_a_poisson_offset_is_the_logarithm_of_exposure():
    exposure = WEIGHTS + 0.5
    counts = np.random.default_rng(0).poisson(exposure * np.where(X[:, 0] > 0, 30, 10))
    model = GradientBoostingRegressor(60, loss="poisson", max_depth=1)
    model.fit(X, counts, offset=np.log(exposure * 20))
    rates = model.predict([[-1, 0, 0, 0, 0], [1, 0, 0, 0, 0]], offset=np.log(20))
    np.testing.assert_allclose(rates, [10, 30], rtol=0.1)


@pytest.mark.parametrize("settings", [{"max_samples": None}, CHANCE | {"class_weight": "balanced"}])
def test_a_fold_is_the_fit_on_its_rows_alone(settings):
    train, test = next(PurgedKFold(3).split(X, spans=SPANS))
    model = GradientBoostingClassifier(8, cv=3, **settings).fit(X, LABELS, WEIGHTS, SPANS)
    fold = GradientBoostingClassifier(8, **settings)
    fold.fit(X[train], LABELS[train], WEIGHTS[train], SPANS[train])
    weights, y = WEIGHTS[test], LABELS[test]
    if "class_weight" in settings:
        weights = weights / np.bincount(y + 1, weights)[y + 1]
    losses = [log_loss(y, p, sample_weight=weights) for p in fold.staged_predict_proba(X[test])]
    np.testing.assert_allclose(model.cv_loss_[0, 1:], losses)


def test_cross_validation_stops_once_rounds_cease_to_help():
    model = GradientBoostingRegressor(10**6, cv=3, n_iter_no_change=15).fit(X, Y)
    assert 10 < model.n_estimators_ == model.cv_loss_.sum(axis=0).argmin()
    assert model.cv_loss_.shape == (3, model.n_estimators_ + 16)
    refit = GradientBoostingRegressor(model.n_estimators_).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), refit.predict(X))
    assert model._first(3) is None


def test_a_fold_may_lack_a_class():
    order = np.argsort(LABELS)
    folds = [(order[200:], order[:200])]
    model = GradientBoostingClassifier(5, cv=folds).fit(X, LABELS)
    assert np.isfinite(model.cv_loss_).all()


def test_sparse_and_lazy_features_give_the_same_bits():
    model, thin = GradientBoostingRegressor(5, cv=2), X * (X > 0)
    expected = model.fit(thin, Y, WEIGHTS).predict(thin)
    for kind in sparse.csr_array(thin), dask.array.from_array(thin, chunks=(250, 5)):
        np.testing.assert_array_equal(model.fit(kind, Y, WEIGHTS).predict(thin), expected)


def test_a_diverging_rate_stops_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="learning_rate=50 diverges"):
        model = GradientBoostingRegressor(learning_rate=50).fit(X, Y)
    assert model.predict(X) == pytest.approx(Y.mean())


def test_the_model_says_what_it_used_and_keeps_no_rows(capsys):
    model = GradientBoostingRegressor(max_leaf_nodes=4, verbose=1).fit(X, Y, WEIGHTS)
    assert "100/100" in capsys.readouterr().err
    used = model.n_estimators_, model.learning_rate_, model.min_samples_leaf_, model.max_samples_
    assert used == (100, 0.1, 20, 540)
    assert set(model.feature_importances_.argsort()[-2:]) == {0, 1}
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(model.fit(*tall(20_000)))) < 1.1 * size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "poisson"}, "y is negative.* at row"),
        ({"loss": "quantile"}, "needs quantile"),
        ({"loss": "quantile", "quantile": 1}, "quantile must"),
        ({"loss": "gamma"}, "loss must"),
        *(
            ({name: value}, name)
            for name, value in [
                ("n_estimators", 0),
                ("learning_rate", "fast"),
                ("max_leaf_nodes", 1),
                ("max_leaf_nodes", 2**16 + 1),
                ("max_depth", 0),
                ("min_samples_leaf", 0),
                ("l2_regularization", -1),
                ("max_features", 1.5),
                ("max_features_per_tree", 0),
                ("max_samples", 1.5),
                ("max_samples", 601),
                ("max_samples", "uniqueness"),
                ("random_thresholds", "yes"),
                ("max_bins", 256),
                ("monotonic_cst", [1, 0]),
                ("cv", 1),
                ("n_iter_no_change", 0),
                ("n_jobs", 0),
            ]
        ),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GradientBoostingRegressor(**settings).fit(X, Y)


def test_classes_are_checked():
    with pytest.raises(ValueError, match="one class only"):
        GradientBoostingClassifier().fit(X, np.ones(600))
    with pytest.raises(ValueError, match="monotonic_cst needs"):
        GradientBoostingClassifier(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, LABELS)


def test_a_quantile_that_the_loss_ignores_is_pointed_out():
    with pytest.warns(UserWarning, match="set loss='quantile'") as caught:
        GradientBoostingRegressor(2, quantile=0.9).fit(X, Y)
    assert caught[0].filename == __file__
