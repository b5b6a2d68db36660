import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fastens
from fastens.compat import afml, mlfinpy, mlxtend, risklabai
from tests.naive import spans as naive

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024", periods=130, tz="America/New_York")
T1 = pd.Series(DAYS[np.arange(120) + RNG.integers(1, 8, 120)], DAYS[:120], name="t1")
CLOSE = pd.Series(RNG.lognormal(size=130), DAYS)
X = pd.DataFrame(RNG.normal(size=(120, 3)), T1.index, list("abc"))
Y = (X["a"] + 0.3 * RNG.normal(size=120) > 0).astype(int)
Classifier = mlfinpy.SequentiallyBootstrappedBaggingClassifier


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.integers(1, 200), st.floats(0.02, 0.9))
def test_draws_on_any_matrix_are_those_of_numpys_choice(seed, n_bars, n_labels, density):
    matrix = np.random.default_rng(seed).random((n_bars, n_labels)) < density
    matrix[0, 0] = True
    live, generator, expected = np.flatnonzero(matrix.any(axis=0)), np.random.RandomState(seed), [0]
    for _ in range(59):
        chances = naive.draw_probabilities(1.0 * matrix[:, live], expected)
        expected.append(generator.choice(len(live), p=chances))
    warmup = [0]
    drawn = mlfinpy.seq_bootstrap(matrix, 60, warmup, random_state=np.random.RandomState(seed))
    assert drawn == live[expected].tolist()
    assert warmup == [0]


def test_verbose_prints_the_probabilities_and_changes_no_draw(capsys):
    matrix = naive.indicator_matrix([0, 2, 4], [2, 3, 5], range(6))
    assert mlfinpy.seq_bootstrap(matrix, None, [1], True, True, 0) == [1, 1, 2]
    lines = capsys.readouterr().out.splitlines()
    assert lines[1] == str(np.array([5, 3, 6]) / 14)
    assert lines[-1] == f"Sequential uniqueness: {4 / 6}"


def test_the_books_bootstrap_returns_labels_from_the_global_generator():
    frame = afml.getIndMatrix(DAYS, T1).add_prefix("label ")
    np.random.seed(3)  # noqa: NPY002
    expected = mlfinpy.seq_bootstrap(frame, 9, random_state=3)
    assert afml.seqBootstrap(frame, 9) == [f"label {column}" for column in expected]


def test_a_molecule_still_counts_every_label():
    part, whole = T1.index[40:60], afml.mpNumCoEvents(DAYS, T1, T1.index)
    counts = risklabai.expand_label_for_meta_labeling(DAYS, T1, part)
    pd.testing.assert_series_equal(counts, whole[part[0] : T1[part].max()])
    for function, inputs in (afml.mpSampleTW, ()), (afml.mpSampleW, (CLOSE,)):
        assert_allclose(
            function(T1, counts, *inputs, part), function(T1, whole, *inputs, T1.index)[part]
        )


SPLITTERS = {
    "mlfinpy": lambda t1, embargo: mlfinpy.PurgedKFold(4, t1, embargo),
    "combinatorial": lambda t1, embargo: mlfinpy.CombinatorialPurgedKFold(5, 2, t1, embargo),
    "book": lambda t1, embargo: afml.PurgedKFold(4, t1, embargo),
    "risklabai": lambda t1, embargo: risklabai.PurgedKFold(4, t1, embargo),
}


@pytest.mark.parametrize("make", SPLITTERS.values(), ids=SPLITTERS)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.1]))
def test_no_splitter_leaks_on_unsorted_labels_with_shared_starts(make, seed, embargo):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 100, 60)
    t1 = pd.Series(start + rng.integers(0, 9, 60), start)
    for train, test in make(t1, embargo).split(t1.to_frame()):
        assert not naive.overlaps(start, t1.to_numpy(), test)[train].any()


@pytest.mark.parametrize(("name", "resumes"), [("mlfinpy", 16), ("book", 15), ("risklabai", 16)])
def test_each_library_keeps_its_own_embargo(name, resumes):
    t1 = pd.Series(range(2, 42))
    train, _ = next(SPLITTERS[name](t1, 0.1).split(t1.to_frame()))
    assert list(train) == list(range(resumes, 40))


def test_risklabai_filters_times_as_it_splits():
    cv = risklabai.PurgedKFold(4, T1, 0.05)
    for train, test in cv.split(X):
        kept = cv.filtered_training_indices_with_embargo(T1, T1.iloc[test], 0.05, True)
        pd.testing.assert_series_equal(kept, T1.iloc[train])


def test_risklabai_backtests_each_asset():
    cv, model = risklabai.PurgedKFold(3, {"a": T1}), LogisticRegression()
    path = cv.backtest_paths({"a": X})["a"]["Path 1"]
    expected = cross_val_predict(model, X, Y, cv=[(fold["Train"], fold["Test"]) for fold in path])
    predictions = cv.backtest_predictions({"a": model}, {"a": X}, {"a": Y}, {"a": Y * 0 + 1})
    assert_array_equal(predictions["a"]["Path 1"], expected)
    assert [asset for asset, _ in cv.split({"a": X})] == ["a"] * 3


def test_combinatorial_paths_cover_every_row():
    cv = mlfinpy.CombinatorialPurgedKFold(5, 2, T1)
    assert len(list(cv.split(X))) == cv.get_n_splits() == 10
    assert len(cv.backtest_paths) == cv.num_backtest_paths == 4
    for path in cv.backtest_paths:
        assert_array_equal(np.concatenate([block["test"] for block in path]), range(120))
        assert not any(set(block["train"]) & set(block["test"]) for block in path)


def test_embargo_times():
    assert list(afml.getEmbargoTimes(DAYS[:5], 0.4)) == list(DAYS[[2, 3, 4, 4, 4]])


def test_scores_take_pipelines_and_series_weights():
    model, cv = make_pipeline(StandardScaler(), LogisticRegression()), afml.PurgedKFold(3, T1)
    weights, losses, accuracies = CLOSE[:120], [], []
    for train, test in cv.split(X):
        fit = clone(model).fit(
            X.iloc[train], Y.iloc[train], logisticregression__sample_weight=weights.iloc[train]
        )
        chances = fit.predict_proba(X.iloc[test])
        losses.append(-log_loss(Y.iloc[test], chances, sample_weight=weights.iloc[test]))
        accuracies.append(fit.score(X.iloc[test], Y.iloc[test]))
    assert_allclose(afml.cvScore(model, X, Y, weights, t1=T1, cv=3), losses)
    assert_allclose(
        mlfinpy.ml_cross_val_score(model, X, Y, cv, weights, None, accuracy_score), accuracies
    )


def test_baggers_find_their_spans_by_index():
    rows = np.r_[90:120, 0:50]
    bagger = Classifier(T1, CLOSE, base_estimator=LogisticRegression(), random_state=0)
    bagger.fit(X.iloc[rows], Y.iloc[rows])
    native = fastens.BaggingClassifier(LogisticRegression(), 10, random_state=0)
    native.fit(X.iloc[rows], Y.iloc[rows], spans=fastens.Spans.from_t1(T1, DAYS)[rows])
    assert_array_equal(bagger.sequentially_bootstrapped_samples_, native.estimators_samples_)
    assert_array_equal(pickle.loads(pickle.dumps(bagger)).predict_proba(X), native.predict_proba(X))
    assert_array_equal(bagger.ind_mat, mlfinpy.get_ind_matrix(T1, CLOSE))


def test_baggers_can_be_tuned_behind_a_scaler_on_a_panel():
    t1, panel = T1.repeat(2), X.iloc[np.arange(240) // 2]
    bagger = mlfinpy.SequentiallyBootstrappedBaggingRegressor(t1, CLOSE, LinearRegression(), 3)
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), bagger)
    grid = {f"{model.steps[1][0]}__estimator__fit_intercept": [True, False]}
    search = GridSearchCV(model, grid, cv=mlfinpy.PurgedKFold(3, t1), error_score="raise")
    assert search.fit(panel, panel["a"]).best_score_ == pytest.approx(1)


def test_vote_accuracy_keeps_small_tails_and_takes_k():
    assert risklabai.bagging_classifier_accuracy(101, 0.1) == pytest.approx(1.152297e-24, 1e-6, 0)
    assert risklabai.bagging_classifier_accuracy(100, 1 / 3, 3) == pytest.approx(0.4811966952738934)


@pytest.mark.parametrize("labels", [[-1, 1], [1, 2], ["down", "up"]])
def test_weighted_votes_ignore_how_labels_are_encoded(labels):
    def run(y):
        model = risklabai.BaggingClassifierAccuracy(100, 60, 0.7, random_state=0)
        accuracies = model.evaluate_all_schemes(X[90:], y[90:], X[:90], y[:90])
        return accuracies, model.c_i_scores_.tolist()

    assert run(np.array(labels)[Y]) == run(Y)
    accuracies = run(Y)[0]
    # Not "variance", which gives the most weight to the trees that drew no useful feature.
    assert min(accuracies["uniform"], accuracies["c_i"]) > 0.7


def test_a_second_fit_forgets_the_weights():
    model = risklabai.BaggingClassifierAccuracy(3).fit(X, Y)
    assert_allclose([weights.sum() for weights in model.calculate_weights(X, Y).values()], 1)
    with pytest.raises(NotFittedError):
        model.fit(X, Y).predict(X)


def test_bootstrap_accuracy_resamples_with_the_global_generator():
    model, generator = LogisticRegression().fit(X, Y), np.random.RandomState(1)
    resamples = [generator.choice(120, 120) for _ in range(20)]
    np.random.seed(1)  # noqa: NPY002
    scores, mean, deviation = risklabai.calculate_bootstrap_accuracy(model, X, Y, 20)
    assert_allclose(scores, [model.score(X.iloc[rows], Y.iloc[rows]) for rows in resamples])
    ax = risklabai.plot_bootstrap_accuracy_distribution(
        scores, mean, deviation, Figure().subplots()
    )
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)


def test_bias_variance_passes_fit_parameters_and_resamples_weights():
    class Mean:
        def fit(self, X, y, sample_weight, shift):
            self.mean = np.average(y, weights=sample_weight) + shift

        def predict(self, X):
            return np.full(len(X), self.mean)

    parts = mlxtend.bias_variance_decomp(Mean(), X, Y, X, 0 * Y, "mse", 5, sample_weight=Y, shift=2)
    assert_allclose(parts, [9, 9, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mlfinpy.seq_bootstrap([[0, 1], [2, 1]]), "other than 0 or 1 at row 1"),
        (lambda: mlfinpy.seq_bootstrap([[1, np.nan]]), "other than 0 or 1 at row 0"),
        (lambda: mlfinpy.seq_bootstrap(np.zeros((2, 2))), "no label to draw"),
        (lambda: mlfinpy.seq_bootstrap(np.eye(2), 2, [2]), "not a position"),
        (lambda: mlfinpy.get_ind_mat_average_uniqueness(np.zeros((2, 2))), "holds no 1"),
        (lambda: mlfinpy.get_ind_matrix(T1[::-1].set_axis(T1.index), CLOSE), "before its start"),
        (lambda: mlfinpy.get_ind_matrix(T1[:0], CLOSE), "no labels"),
        (lambda: mlfinpy.PurgedKFold(3), "must be a pandas Series"),
        (lambda: afml.mpSampleTW(T1, 0 * CLOSE, T1.index), "concurrency is zero or missing"),
        (lambda: afml.mpNumCoEvents(DAYS, T1, DAYS), "not the start of a label at row 120"),
        (lambda: afml.PurgedKFold(3, T1).split(X[::-1]), "same index"),
        (lambda: list(afml.PurgedKFold(2, T1, 0.9).split(X)), "nothing to train on"),
        (lambda: Classifier(T1, CLOSE).fit(X.to_numpy()[:50], Y[:50]), "X has no index"),
        (lambda: Classifier(T1[1:], CLOSE).fit(X, Y), "not in samples_info_sets at row 0"),
        (lambda: risklabai.bagging_classifier_accuracy(4, 0.6), "must be odd"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("with_nan", [False, True])
@pytest.mark.parametrize("learner", [DecisionTreeRegressor(random_state=0), LinearRegression()])
def test_bias_variance_shortcuts_change_nothing(learner, with_nan):
    features = X.mask(X > 2) if with_nan and not isinstance(learner, LinearRegression) else X
    data = features[:80], X["a"][:80] ** 2, features[80:], X["a"][80:] ** 2
    direct, wrapped = (
        mlxtend.bias_variance_decomp(model, *data, "mse", 5, 0)
        for model in (learner, make_pipeline(learner))
    )
    assert_allclose(direct, wrapped, rtol=1e-12)


def test_mlfinlab_scores_probabilities_on_request():
    model, cv = LogisticRegression(), mlfinpy.PurgedKFold(3, T1)
    scores = mlfinpy.ml_cross_val_score(model, X, Y, cv, scoring=roc_auc_score, require_proba=True)
    assert_allclose(scores, cross_val_score(model, X, Y, cv=cv, scoring="roc_auc"))


def test_prices_may_be_missing_outside_the_labels():
    t1, gappy = T1[1:], CLOSE.mask(CLOSE.index.isin(DAYS[[0, -1]]))
    counts = afml.mpNumCoEvents(DAYS, t1, t1.index)
    for weigh in (
        lambda close: afml.mpSampleW(t1, counts, close, t1.index),
        lambda close: risklabai.sample_weight_absolute_return_meta_labeling(t1, close, t1.index),
    ):
        assert_allclose(weigh(gappy), weigh(CLOSE[1:-1]))
        with pytest.raises(ValueError, match=r"missing \(NaN\) on a bar of the label at row 0"):
            weigh(CLOSE.mask(CLOSE.index == DAYS[1]))


def test_indicator_matrices_come_in_any_container():
    matrix = mlfinpy.get_ind_matrix(T1, DAYS)
    assert_array_equal(matrix, mlfinpy.get_ind_matrix(T1, CLOSE))
    expected = mlfinpy.seq_bootstrap(matrix, random_state=3)
    assert mlfinpy.seq_bootstrap(sparse.csr_array(matrix), random_state=3) == expected
    np.random.seed(3)  # noqa: NPY002
    assert afml.seqBootstrap(matrix) == expected


def test_decay_refuses_negative_weights():
    with pytest.raises(ValueError, match="negative number at row 1"):
        afml.getTimeDecay(pd.Series([1.0, -1.0]), 0.5)
