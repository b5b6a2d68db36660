import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from fastens import (
    BaggingClassifier,
    BaggingRegressor,
    GaussianMixtureClassifier,
    PurgedKFold,
    Spans,
    cross_validate,
)
from tests.samples import fixed_spans, planted
from tests.toy_learners import Recorder, Troubled, Unweighted

X, y = planted()
SPANS = fixed_spans(len(y), 5)
ROW_NUMBERS = np.arange(len(y), dtype=float)[:, None]


def bagged(estimator=None, n_estimators=5, **options):
    return BaggingClassifier(estimator, n_estimators, random_state=0, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        BaggingClassifier(n_estimators=5),
        BaggingRegressor(n_estimators=5),
        BaggingRegressor(Ridge(), n_estimators=3),
        GaussianMixtureClassifier(),
    ],
    ids=repr,
)
def test_scikit_learn_conventions(estimator):
    reason = "weights are draw probabilities"
    check_estimator(
        estimator,
        expected_failed_checks={
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        },
    )


@pytest.mark.parametrize("spans", [None, SPANS])
def test_members_get_distinct_rows_with_counts_or_else_repeated_rows(spans):
    weighted, repeated = (
        BaggingRegressor(learner, 3, max_samples=None, random_state=0).fit(
            ROW_NUMBERS, y, spans=spans
        )
        for learner in (Recorder(), Unweighted())
    )
    for index, drawn in enumerate(weighted.estimators_samples_):
        rows, counts = np.unique(drawn, return_counts=True)
        assert len(drawn) == len(y)
        assert_array_equal(weighted[index].X_[:, 0], rows)
        assert_array_equal(weighted[index].weights_, counts)
        assert_array_equal(repeated[index].X_[:, 0], drawn)


def test_small_sequential_bags_overlap_less_than_uniform_ones():
    def uniqueness(sampler):
        model = BaggingRegressor(Unweighted(), 50, sampler=sampler, max_samples="uniqueness")
        bags = model.set_params(random_state=0).fit(X, y, spans=SPANS).estimators_samples_
        return np.mean([SPANS[bag].uniqueness().mean() for bag in bags])

    assert uniqueness("auto") == uniqueness("sequential") > uniqueness("uniform") + 0.03


@pytest.mark.parametrize("replace", [False, True])
def test_soft_votes_average_members_on_their_own_features(replace):
    model = bagged(LogisticRegression(), max_features=3, bootstrap_features=replace).fit(X, y)
    columns = model.estimators_features_
    members = [member.predict_proba(X[:, c]) for member, c in zip(model, columns, strict=True)]
    assert_allclose(model.predict_proba(X), np.mean(members, axis=0))
    assert {len(c) for c in columns} == {3}
    assert any(len(set(c)) < 3 for c in columns) == replace


@pytest.mark.parametrize(("learner", "voting"), [(LogisticRegression(), "hard"), (SVC(), "soft")])
def test_hard_votes_are_shares(learner, voting):
    model = bagged(learner, voting=voting, max_samples=30).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], np.mean([m.predict(X) for m in model], axis=0))


@pytest.mark.parametrize("learner", [SVC(), LogisticRegression(), GaussianMixtureClassifier(2)])
def test_members_may_miss_classes_or_see_only_one(learner):
    labels = np.array(["b"] * 40 + ["a"] * 10 + ["c"] * 10)
    features = (labels[:, None] == ["a", "b", "c"]) * 10 + X[:60, :3] / 10
    model = bagged(learner, 30, max_samples=4).fit(features, labels)
    assert {len(member.classes_) for member in model} == {1, 2, 3}
    shares = model.predict_proba(features)
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares[labels == "c", 2] > shares[labels != "c", 2].max()).all()


@pytest.mark.parametrize("labels", [[-1, 1], ["down", "up"], [False, True], [1.0, 2.0]])
def test_labels_of_any_type_give_the_same_model(labels):
    def probabilities(names):
        learner = LogisticRegression(class_weight={names[0]: 5})
        return bagged(learner).fit(X, pd.Series(names)[y]).predict_proba(X)

    assert_array_equal(probabilities(labels), probabilities([0, 1]))


@pytest.mark.parametrize(
    "convert", [sparse.coo_array, np.asfortranarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
)
def test_containers_give_the_same_model(convert):
    model = bagged(DecisionTreeClassifier(), max_features=4)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.fit(convert(X), y).predict_proba(convert(X)), expected)


def test_the_learner_decides_about_nan():
    holed = np.where(X > 2, np.nan, X)
    assert bagged(make_pipeline(SimpleImputer(), SVC())).fit(holed, y).score(holed, y) > 0.8
    with pytest.raises(ValueError, match=r"NaN or infinity at row 299, column 'e'"):
        frame = pd.DataFrame(spoiled(X, (299, 4), np.nan), columns=list("abcde"))
        bagged(LogisticRegression(), max_samples=20).fit(frame, y)


def test_pipelines_get_named_and_text_columns():
    frame = pd.DataFrame({"side": np.where(y, "buy", "sell"), "noise": X[:, 4]})
    learner = make_pipeline(make_column_transformer((OneHotEncoder(), ["side"])), SVC())
    assert bagged(learner).fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_steps_that_work_in_place_leave_the_input_alone(convert):
    given = convert(X + 5)
    bagged(make_pipeline(StandardScaler(copy=False), SVC())).fit(given, y).predict(given)
    bagged(make_pipeline(StandardScaler(copy=False), KNeighborsClassifier())).fit(given, y)
    assert_array_equal(given, X + 5)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_spans_reach_the_last_step_of_a_pipeline(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = BaggingRegressor(
            make_pipeline(StandardScaler(), Recorder()), 1, bootstrap=False, max_samples=None
        )
        last = model.fit(X, y, sample_weight=1 + 2 * y, spans=SPANS)[0][-1]
    assert_allclose(last.weights_, 0.5 + y)
    assert_array_equal(last.spans_.first, SPANS.first)


@pytest.mark.parametrize("spans", [None, SPANS])
@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_rows_of_zero_weight_are_as_good_as_absent(learner, spans):
    kept = np.flatnonzero(np.arange(len(y)) % 3)
    weights = np.zeros(len(y))
    weights[kept] = 1 + y[kept]
    model = BaggingRegressor(learner, 3, max_samples=0.5, random_state=0)
    expected = model.fit(X[kept], y[kept], weights[kept], spans and spans[kept]).predict(X)
    assert_array_equal(model.fit(X, y, weights, spans).predict(X), expected)


@pytest.mark.parametrize("spans", [None, SPANS])
def test_warm_start_equals_one_fit(spans):
    grown = bagged(n_estimators=3, warm_start=True, oob_score=True).fit(X, y, spans=spans)
    first = grown[0]
    grown.set_params(n_estimators=8).fit(X, y, spans=spans)
    whole = bagged(n_estimators=8, oob_score=True).fit(X, y, spans=spans)
    assert grown[0] is first
    assert_array_equal(grown.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(grown.oob_decision_function_, whole.oob_decision_function_)
    assert_array_equal(grown.estimators_samples_, whole.estimators_samples_)


def test_warm_start_refuses_what_earlier_members_cannot_serve():
    model = bagged(oob_score=True).fit(X, y).set_params(warm_start=True)
    with pytest.raises(ValueError, match="needs the y and spans of the earlier fits"):
        model.fit(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="classes"):
        model.fit(X, y + 1)
    with pytest.raises(ValueError, match="n_estimators=2"):
        model.set_params(n_estimators=2).fit(X, y)


def test_pruning_the_members_changes_the_vote():
    model = bagged(LogisticRegression(), max_features=2).fit(X, y)
    member, columns = model[3], model.estimators_features_[3]
    model.estimators_ = [member]
    assert_allclose(model.predict_proba(X), member.predict_proba(X[:, columns]))


def test_a_failed_fit_leaves_the_earlier_model():
    model = BaggingRegressor(Troubled(), 3).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.set_params(estimator__trouble="raise").fit(X[:, :2], y + 1)
    assert_array_equal(model.predict(X), expected)


def test_a_pickle_holds_no_bars():
    bars = pd.date_range("2020", periods=1_000_000, freq="s")
    spans = Spans(bars[::1000], bars[500::1000], bars)
    model = BaggingRegressor(Ridge(), 5).fit(*planted(1000), spans=spans)
    assert len(pickle.dumps(model)) < 100_000
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_spans_travel_through_a_pipeline_in_a_nested_grid_search():
    bagger = BaggingRegressor(Recorder(), 2, sampler="sequential")
    search = GridSearchCV(
        make_pipeline(StandardScaler(), bagger),
        {"baggingregressor__max_samples": [0.5, "uniqueness"]},
        cv=PurgedKFold(3),
        error_score="raise",
    )
    result = cross_validate(
        search, X, y, cv=3, spans=SPANS, return_estimator=True, return_indices=True
    )
    for fitted, train in zip(result["estimator"], result["indices"]["train"], strict=True):
        assert set(fitted.best_estimator_[-1][0].spans_.first) <= set(train)
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, y, spans=SPANS).best_estimator_[-1][0].spans_ is not None


def spoiled(values, row, value):
    values = np.array(values, float)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"sample_weight": spoiled(y, 7, -1)}, "sample_weight is negative at row 7"),
        ({}, {"sample_weight": spoiled(y, 9, np.nan)}, "sample_weight is NaN .* at row 9"),
        ({}, {"sample_weight": y * 0}, "zero for every row"),
        ({}, {"sample_weight": y[1:]}, "sample_weight has 299 rows but X has 300"),
        ({}, {"y": y[1:]}, "y has 299 rows"),
        ({}, {"y": spoiled(y, 4, np.nan)}, "y contains NaN .* at row 4"),
        ({}, {"y": pd.array([1, None] * 150, dtype="Int64")}, "at row 1"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({}, {"spans": SPANS[:10]}, "spans has 10 rows"),
        ({"sampler": "sequential"}, {}, "needs spans"),
        ({"sampler": "sequential", "bootstrap": False}, {"spans": SPANS}, "with replacement"),
        ({"sampler": "other"}, {}, "sampler must be one of"),
        ({"max_samples": "uniqueness"}, {}, "needs spans"),
        ({"max_samples": 0}, {}, "max_samples must be at least 1"),
        ({"max_samples": 2**40}, {}, "max_samples must be at most"),
        ({"max_samples": 1.5, "bootstrap": False}, {}, "max_samples must be"),
        ({"max_features": 6}, {}, "max_features must be at most 5"),
        ({"n_estimators": 10**9}, {}, "n_estimators must be at most"),
        ({"n_jobs": 0}, {}, "n_jobs must not be 0"),
        ({"voting": "loud"}, {}, "voting must be one of"),
        ({"estimator": Ridge()}, {}, "must be a classifier"),
        ({"oob_score": True, "bootstrap": False}, {}, "bootstrap=True"),
        ({"oob_score": True, "embargo": 3}, {}, "embargo needs spans"),
        ({"embargo": -3}, {"spans": SPANS}, "embargo"),
        ({"oob_score": True}, {"spans": fixed_spans(300, 300)}, "nothing to train on"),
        ({"oob_score": True}, {"spans": Spans(y * 0, y)}, "all labels start together"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bagged(**options).fit(**({"X": X, "y": y} | arguments))
