import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import make_moons
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold

import fastens
from fastens import Spans, plots
from fastens.evaluation.bias_variance import BiasVariance
from fastens.evaluation.search import PurgedSearchCV

AWKWARD = ["$\\nonsense$", "_hidden"]
POINTS, CODES = make_moons(120, noise=0.3, random_state=0)
X, Y = pd.DataFrame(POINTS, columns=AWKWARD), np.array(AWKWARD)[CODES]
LITERAL = ["\\$\\nonsense\\$", "_hidden"]
SPANS = Spans(np.arange(120), np.arange(120) + 3)


def drawn(plot, *arguments, **options):
    """The axes after a real rendering, which fails on bad mathematical text."""
    ax = Figure(dpi=30).subplots()
    assert plot(*arguments, ax=ax, **options) is ax
    FigureCanvasAgg(ax.figure).draw()
    return ax


def texts(labels):
    return [label.get_text() for label in labels]


def test_theory_maps_cover_their_ranges():
    ax = drawn(plots.plot_bagging_std)
    assert (ax.get_xlim(), ax.get_ylim()) == ((5, 30), (0, 1))
    ax = drawn(plots.plot_bagging_accuracy, [9, 1, 5], [0.9, 0.2], k=3)
    assert (ax.get_xlim(), ax.get_ylim()) == ((1, 9), (0.2, 0.9))


def test_concurrency_steps_through_every_count():
    spans = Spans([5, 0, 2, 12], [9, 2, 6, 13])
    bars, counts = drawn(plots.plot_concurrency, spans).lines[0].get_data()
    assert_array_equal(counts[np.searchsorted(bars, range(14), "right") - 1], spans.concurrency())
    assert drawn(plots.plot_concurrency, Spans([0], [10**15])).get_xlim()[1] > 10**15


def test_uniqueness_is_drawn_at_local_start_times():
    days = pd.date_range("2020", periods=6, tz="Asia/Tokyo")
    t1 = pd.Series(days[[2, 3, 5]], days[[0, 2, 4]])
    starts, values = drawn(plots.plot_uniqueness, t1).lines[0].get_data()
    assert_array_equal(starts, t1.index.tz_localize(None))
    assert_allclose(values, Spans.from_t1(t1).uniqueness())


def test_folds_show_training_test_and_purged_rows_in_time_order():
    starts = np.arange(10)[::-1]
    roles = drawn(plots.plot_folds, 2, spans=Spans(starts, starts + 2)).images[0].get_array()
    assert roles.tolist() == [[2] * 5 + [0, 0, 1, 1, 1], [1, 1, 1, 0, 0] + [2] * 5]
    assert drawn(plots.plot_folds, KFold(3), np.ones(9000)).images[0].get_array().shape == (3, 2000)


def test_audit_shows_the_methods_that_apply():
    result = fastens.audit(RidgeClassifier(), X, Y, spans=SPANS, cv=2)
    ax = drawn(plots.plot_audit, result)
    names = ["shuffled k-fold", "unshuffled k-fold", "purged k-fold", "walk-forward"]
    assert texts(ax.get_yticklabels()) == names
    shown = np.concatenate([marks[0].get_xdata() for marks in ax.containers])
    assert_allclose(shown.astype(float), result.table.score.dropna())


def test_bias_variance_bars_end_at_the_squared_loss():
    result = fastens.bias_variance(LinearRegression(), X, CODES, X, CODES, n_rounds=3)
    ax = drawn(plots.plot_bias_variance, dict.fromkeys(AWKWARD, result))
    assert texts(ax.get_yticklabels()) == LITERAL
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(result.loss)


def test_importances_are_ranked():
    result = fastens.permutation_importance(RidgeClassifier(), X, Y, cv=2, random_state=0)
    ax = drawn(plots.plot_importances, result)
    assert texts(ax.get_yticklabels()) == LITERAL[::-1]
    assert_allclose([bar.get_width() for bar in ax.patches], result.importances_mean[::-1])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fastens.RandomForestClassifier(voting="hard"), Y),
        (fastens.BaggingClassifier(RidgeClassifier(), max_features=1), Y),
        (fastens.RandomForestRegressor(), CODES),
        (ensemble.BaggingClassifier(max_features=1), Y),
        (ensemble.RandomForestClassifier(), Y),
    ],
)
def test_score_by_members_matches_smaller_ensembles(model, y):
    model.set_params(n_estimators=7, random_state=0).fit(X[:60], y[:60])
    curve = drawn(plots.plot_score_by_members, model, X[60:], y[60:]).lines[0]
    for size in 3, 7:
        model.set_params(n_estimators=size).fit(X[:60], y[:60])
        assert curve.get_ydata()[size - 1] == pytest.approx(model.score(X[60:], y[60:]))


def test_surface_of_all_members_is_the_forests():
    forest = fastens.RandomForestClassifier(3, random_state=0).fit(X, Y)
    whole, every, one = (
        drawn(plots.plot_decision_surface, forest, X, Y, members=members)
        for members in (None, range(3), 0)
    )
    assert_allclose(whole.images[0].get_array(), every.images[0].get_array())
    assert len(np.unique(one.images[0].get_array()[..., 0])) == 2
    assert (
        texts(whole.get_legend().get_texts()) == [whole.get_xlabel(), whole.get_ylabel()] == LITERAL
    )


def test_surface_has_the_first_feature_across():
    model = LinearRegression().fit(POINTS, POINTS[:, 0])
    image = drawn(plots.plot_decision_surface, model, POINTS, POINTS[:, 0]).images[0]
    assert_allclose(image.get_array()[5, [0, -1]], image.get_extent()[:2])


@pytest.mark.parametrize(
    ("plot", "arguments", "error", "message"),
    [
        (plots.plot_bagging_std, ([5],), ValueError, "two distinct values"),
        (plots.plot_concurrency, (SPANS[:0],), ValueError, "at least one label"),
        (plots.plot_folds, (5,), ValueError, "needs X or spans"),
        (plots.plot_audit, ({},), TypeError, "result of audit"),
        (plots.plot_score_by_members, (LinearRegression(), X, Y), TypeError, "bagging ensemble"),
        (plots.plot_decision_surface, (LinearRegression(), np.eye(3)), ValueError, "two features"),
    ],
)
def test_bad_input(plot, arguments, error, message):
    with pytest.raises(error, match=message):
        plot(*arguments)


def test_parts_of_zero_one_loss_are_not_stacked():
    ax = drawn(plots.plot_bias_variance, BiasVariance("0-1", 0.25, 0.15, 0.125, 0.2, 0.01))
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert_allclose(bars, [(0, 0.2), (0, 0.15), (0, 0.125)])


def test_fold_diagrams_show_the_folds_that_cross_validate_uses():
    rows, spans = np.zeros((8, 1)), Spans(range(8), range(1, 9))
    purged = drawn(plots.plot_folds, 2, rows, groups=spans).images[0].get_array()
    stratified = drawn(plots.plot_folds, 2, rows, [0] * 4 + [1] * 4).images[0].get_array()
    assert purged[0].tolist() == [2, 2, 2, 2, 0, 1, 1, 1]
    assert stratified[0].tolist() == [2, 2, 1, 1, 2, 2, 1, 1]


@pytest.mark.filterwarnings("ignore:1 of 4 candidates failed")
def test_search_shows_each_score_whether_it_is_tied_and_the_baseline():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    search = PurgedSearchCV(Ridge(), {"alpha": [1e4, -1.0, 0.1, 1.0]}).fit(rows[:, :1], rows.sum(1))
    ax = plots.plot_search(search, ax=Figure().subplots())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert (len(labels), labels[-1]) == (3, "alpha=1e+04")
    tied, worse = (marks.lines[0].get_xdata().astype(float) for marks in ax.containers)
    scores = search.cv_results_["mean_test_score"]
    assert_allclose([*tied, *worse], np.sort(scores[[0, 2, 3]])[::-1])
    assert ax.lines[-1].get_xdata()[0] == search.baseline_score_
