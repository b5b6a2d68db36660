import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble, model_selection
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import fastens
from fastens import RandomForestClassifier, RandomForestRegressor, Spans, audit

METHODS = [
    "naive_oob",
    "shuffled_kfold",
    "unshuffled_kfold",
    "purged_oob",
    "purged_kfold",
    "walk_forward",
]


def random_walk(n_rows=600, horizon=10, seed=0):
    """Momentum features, the next return and its spans. Nothing predicts the return."""
    price = pd.Series(np.random.default_rng(seed).normal(size=n_rows + 100 + horizon).cumsum())
    X = pd.DataFrame({f"lag {n}": price.diff(n) for n in (10, 20, 40, 100)})[100:-horizon]
    returns = (price.shift(-horizon) - price)[100:-horizon].to_numpy()
    return X, returns, Spans(np.arange(n_rows), np.arange(n_rows) + horizon)


X, RETURNS, SPANS = random_walk()
UP = RETURNS > 0


def small_forest(**settings):
    return RandomForestClassifier(**{"n_estimators": 15, "random_state": 0} | settings)


def test_leaky_scores_are_inflated_and_leak_free_ones_are_not():
    X, returns, spans = random_walk(4000, 30)
    forest = small_forest(n_estimators=30, max_samples=None)
    result = audit(forest, X, returns > 0, spans=spans, random_state=0)
    assert list(result.scores) == METHODS
    assert not result.notes
    for name in "naive_oob", "shuffled_kfold":
        assert result.scores[name] > 0.5 + 5 * result.std_errors[name]
    for name in "purged_oob", "purged_kfold", "walk_forward":
        assert abs(result.scores[name] - 0.5) < 3 * result.std_errors[name] < 0.12
    assert result.uniqueness == pytest.approx(1 / 31, rel=0.02)


@pytest.mark.parametrize(
    ("estimator", "y", "scoring"),
    [
        (small_forest(), UP, None),
        (LogisticRegression(), UP, "neg_brier_score"),
        (RidgeClassifier(), UP, "roc_auc"),
        (Ridge(), RETURNS, None),
    ],
)
def test_purged_score_and_baseline_are_those_of_cross_validate(estimator, y, scoring):
    shared = {"spans": SPANS, "scoring": scoring, "sample_weight": np.abs(RETURNS)}
    result = audit(estimator, X, y, cv=3, embargo=7, **shared)
    expected = fastens.cross_validate(estimator, X, y, cv=fastens.PurgedKFold(3, 7), **shared)
    assert_allclose(result.scores["purged_kfold"], expected["test_score"].mean())
    assert_allclose(result.baselines["purged_kfold"], expected["baseline_score"].mean())


def test_scikit_learn_forest_gets_scikit_learn_scores():
    forest = ensemble.RandomForestClassifier(25, random_state=0)
    result = audit(forest, X, UP, spans=SPANS, cv=2)
    unshuffled = model_selection.cross_val_score(forest, X, UP, cv=2).mean()
    assert result.scores["unshuffled_kfold"] == pytest.approx(unshuffled)
    assert result.scores["naive_oob"] == forest.set_params(oob_score=True).fit(X, UP).oob_score_
    assert not result.notes
    assert result.scores["purged_oob"] < result.scores["naive_oob"] - 0.1
    assert 0 < result.member_correlation < 1


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_rows_that_are_in_every_bag_are_not_scored():
    forest, y = ensemble.RandomForestRegressor(1, random_state=0), RETURNS + 100
    result = audit(forest, X, y, spans=SPANS, cv=2)
    unseen = np.setdiff1d(range(len(y)), forest.fit(X, y).estimators_samples_[0])
    expected = r2_score(y[unseen], forest.predict(X)[unseen])
    assert result.scores["naive_oob"] == pytest.approx(expected)
    assert "two members" in result.notes["member_correlation"]


def test_out_of_bag_scores_are_the_ensembles_own():
    result = audit(small_forest(max_samples="uniqueness", embargo=5), X, UP, spans=SPANS)
    purged = small_forest(max_samples="uniqueness", embargo=5, oob_score=True)
    naive = small_forest(max_samples=SPANS.uniqueness().mean(), oob_score=True)
    assert_allclose(result.scores["purged_oob"], purged.fit(X, UP, spans=SPANS).oob_score_)
    assert_allclose(result.scores["naive_oob"], naive.fit(X, UP).oob_score_)


def test_a_forest_that_ends_a_pipeline_gets_every_figure():
    forest = small_forest(max_samples="uniqueness", embargo=5)
    alone = audit(forest, X, UP, spans=SPANS, cv=2, random_state=0)
    nested = make_pipeline("passthrough", make_pipeline(forest))
    result = audit(nested, X, UP, spans=SPANS, cv=2, random_state=0)
    assert not result.notes
    pd.testing.assert_frame_equal(result.table.drop("purged_oob"), alone.table.drop("purged_oob"))
    assert result.variance_left == alone.variance_left


def test_steps_before_a_forest_never_see_the_labels_that_it_holds_out():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(150, 5000)), rng.integers(2, size=150)
    model = make_pipeline(SelectKBest(k=30), small_forest(n_estimators=100))
    scores = audit(model, noise, y, spans=Spans(range(150), range(150)), cv=2).scores
    assert scores["naive_oob"] > 0.75
    assert scores["purged_oob"] < 0.62


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:invalid value")
def test_each_turn_of_a_refitted_ensemble_has_members_of_its_own():
    # One member a turn, which is perfect if it draws the first of two columns and else useless.
    rows = np.c_[np.arange(600) % 2, np.zeros(600)]
    model = ensemble.BaggingClassifier(n_estimators=5, max_features=1)
    result = audit(model, rows, rows[:, 0], spans=SPANS, cv=2, random_state=0)
    assert 0.55 < result.scores["purged_oob"] < 0.95


@pytest.mark.parametrize("wrap", [lambda forest: forest, make_pipeline])
def test_labels_too_long_for_the_rotation_leave_the_other_scores(wrap):
    spans = Spans(np.arange(600), np.arange(600) + 200)
    result = audit(wrap(small_forest()), X, UP, spans=spans, random_state=0)
    assert list(result.notes) == ["purged_oob"]
    assert result.table["score"].count() == 5


def test_walk_forward_trains_only_on_finished_labels():
    days = np.arange(600.0)
    latest = DummyRegressor(strategy="quantile", quantile=1)
    result = audit(latest, X, days, spans=SPANS, scoring="neg_mean_absolute_error")
    # A test block starts 11 days after the last usable label, and lasts 100 days.
    assert result.scores["walk_forward"] == pytest.approx(-(11 + 49.5))


def test_standard_errors_match_the_spread_between_independent_histories():
    results = []
    for seed in range(30):
        X, returns, spans = random_walk(1000, 20, seed)
        always_zero = DummyRegressor(strategy="constant", constant=0)
        results.append(audit(always_zero, X, returns, spans=spans, cv=2, scoring=mean_target))
    spread = np.std([result.scores["purged_kfold"] for result in results])
    error = np.mean([result.std_errors["purged_kfold"] for result in results])
    assert 0.75 < error / spread < 1.3  # Counting rows as independent would give 0.22.


def mean_target(model, X, y):
    return np.mean(y - model.predict(X))


def test_member_figures_follow_the_members_predictions():
    forest = RandomForestRegressor(8, random_state=0)
    result = audit(forest, X, RETURNS, spans=SPANS, cv=2)
    correlations = []
    for train, test in fastens.PurgedKFold(2).split(X, spans=SPANS):
        forest.fit(X.to_numpy()[train], RETURNS[train], spans=SPANS[train])
        members = [tree.predict(X.to_numpy()[test]) for tree in forest]
        correlations.append(fastens.average_correlation(members).correlation)
    rho = np.mean(correlations)
    assert result.member_correlation == pytest.approx(rho)
    assert result.variance_left == pytest.approx((1 - rho) / (8 * rho + 1 - rho))


def test_label_type_threads_and_rows_of_no_weight_change_nothing():
    forest = small_forest(random_state=None)
    expected = audit(forest, X[:500], UP[:500], spans=SPANS[:500], random_state=1, n_jobs=1)
    words = pd.Series(np.where(UP, "up", "down"), dtype="category")
    weights = np.arange(600) < 500
    result = audit(forest, X, words, spans=SPANS, sample_weight=weights, random_state=1)
    assert_allclose(result.table.to_numpy(float), expected.table.to_numpy(float))
    assert not hasattr(forest, "estimators_")


def test_leak_free_scores_ignore_row_order_and_time_type():
    dates = pd.date_range("2020", periods=610, tz="America/New_York")
    order = np.random.default_rng(0).permutation(600)
    t1 = pd.Series(dates[10:], dates[:600]).iloc[order]
    result = audit(Ridge(), X.iloc[order], RETURNS[order], spans=t1).table.tail(2)
    pd.testing.assert_frame_equal(result, audit(Ridge(), X, RETURNS, spans=SPANS).table.tail(2))


def test_report_says_what_does_not_apply_and_keeps_text_literal():
    def metric(model, X, y):
        return 0.25

    metric.__name__ = "<b>"
    result = pickle.loads(pickle.dumps(audit(Ridge(), X, RETURNS, spans=SPANS, scoring=metric)))
    assert np.isnan([result.scores["naive_oob"], result.scores["purged_oob"]]).all()
    assert str(result).count("not a bagging ensemble") == 3
    assert "walk-forward          0.250      0.000     0.250  leak-free" in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"spans": None}, ValueError, "needs spans"),
        ({"spans": SPANS[:5]}, ValueError, "lengths differ"),
        ({"spans": Spans(range(600), [600] * 600)}, ValueError, "nothing to train on"),
        ({"cv": 1}, ValueError, "cv must be at least 2"),
        ({"cv": 601}, ValueError, "distinct start"),
        ({"scoring": "neg_log_loss"}, AttributeError, "predict_proba"),
        ({"scoring": ["r2"]}, TypeError, "one metric"),
        ({"y": np.r_[np.nan, RETURNS[1:]]}, ValueError, "y contains NaN.*row 0"),
        ({"y": np.c_[RETURNS, RETURNS]}, ValueError, "1d array"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        audit(Ridge(), X, **{"y": RETURNS, "spans": SPANS} | arguments)


@pytest.mark.slow
@pytest.mark.parametrize("partitioned", [False, True])
def test_diagnostics_are_the_same_on_a_cluster(client, partitioned):
    import dask.array

    def diagnose(rows):
        forest, shared = small_forest(n_estimators=5), {"spans": SPANS, "random_state": 0}
        return (
            repr(audit(forest, rows, UP, cv=2, **shared)),
            repr(fastens.permutation_importance(forest, rows, UP, cv=2, **shared)),
            repr(fastens.bias_variance(forest, rows, UP, rows[:99], UP[:99], n_rounds=3, **shared)),
        )

    rows = X.to_numpy()
    with fastens.use_dask(client):
        remote = diagnose(dask.array.from_array(rows, (200, 4)) if partitioned else rows)
    assert remote == diagnose(rows)
