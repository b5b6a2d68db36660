"""What weighted averages and stacks have in common."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from fastens import (
    BaggingRegressor,
    CombinatorialPurgedKFold,
    PurgedKFold,
    RollingSplit,
    Spans,
    StackingClassifier,
    StackingRegressor,
    WeightedAverageClassifier,
    WeightedAverageRegressor,
    cross_validate,
    use_dask,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = X[:, 0] + np.abs(X[:, 1]) + rng.normal(0, 0.3, 120)
SPANS = Spans(np.arange(120) // 2, np.arange(120) // 2 + 3)
MEMBERS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]
CLASSIFIERS = [("logit", LogisticRegression()), ("tree", DecisionTreeClassifier(random_state=0))]
SPLITTERS = [4, PurgedKFold(3, 2), CombinatorialPurgedKFold(4, 2), RollingSplit(20, 1, 10, 5)]

either = pytest.mark.parametrize("ensemble", [WeightedAverageRegressor, StackingRegressor])


class LeakDetector(RegressorMixin, BaseEstimator):
    """Reads a row's position from X, and refuses rows that overlap its training labels."""

    def fit(self, X, y, spans):
        self.rows_ = X[:, 0].astype(int)
        assert_array_equal(spans.first, SPANS.first[self.rows_])
        return self

    def predict(self, X):
        assert not SPANS.overlaps(self.rows_)[X[:, 0].astype(int)].any()
        return X[:, 1]


class NanAtRow(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, rows):
        return np.where(rows[:, 0] == X[77, 0], np.nan, 0.0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        WeightedAverageRegressor(MEMBERS, cv=2),
        WeightedAverageClassifier(CLASSIFIERS, cv=2),
        StackingRegressor(MEMBERS, Ridge(), cv=2),
        StackingClassifier(CLASSIFIERS, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_check_estimator(model):
    check_estimator(model)


@either
@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_no_fold_trains_on_a_label_that_overlaps_its_test_rows(ensemble, cv):
    features = np.column_stack([np.arange(120), X[:, 0]])
    model = ensemble([("probe", LeakDetector())], cv=cv).fit(features, y, spans=SPANS)
    assert len(model.estimators_[0].rows_) == 120


@either
@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_row_order_changes_nothing(ensemble, cv):
    members, order = [("a", Ridge()), ("b", KNeighborsRegressor())], rng.permutation(120)
    ordered = ensemble(members, cv=cv).fit(X, y, spans=SPANS)
    shuffled = ensemble(members, cv=cv).fit(X[order], y[order], spans=SPANS[order])
    assert_allclose(shuffled.predict(X), ordered.predict(X))


@either
def test_weights_reach_pipelines_with_or_without_routing(ensemble):
    weights = rng.uniform(0.1, 5, 120) ** 2
    bare = ensemble([("a", LinearRegression()), MEMBERS[1]])
    piped = ensemble([("a", make_pipeline(StandardScaler(), LinearRegression())), MEMBERS[1]])
    expected = clone(bare).fit(X, y, weights).predict(X)
    assert not np.allclose(expected, bare.fit(X, y).predict(X), atol=1e-3)
    for routing in (False, True):
        with sklearn.config_context(enable_metadata_routing=routing):
            assert_allclose(piped.fit(X, y, weights).predict(X), expected)


@either
def test_nested_parameters_in_a_search_over_a_pipeline(ensemble):
    pipeline = make_pipeline(StandardScaler(), ensemble(MEMBERS, cv=3))
    step = pipeline.steps[-1][0]
    grid = {f"{step}__ridge__alpha": [1, 1e9], f"{step}__tree": ["drop"]}
    search = GridSearchCV(pipeline, grid, cv=PurgedKFold(2), error_score="raise")
    best = search.fit(X, y, groups=SPANS, **{f"{step}__spans": SPANS}).best_estimator_[-1]
    assert [member.alpha for member in best.estimators_] == [1]
    assert best.named_estimators_.tree == "drop"
    assert isinstance(MEMBERS[1][1], DecisionTreeRegressor)


@either
def test_frames_with_text_reach_the_members(ensemble):
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = ensemble([("a", make_pipeline(encode, Ridge()))]).fit(frame, y)
    assert pickle.loads(pickle.dumps(model)).score(frame, y) > 0.5
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["kind", "x"]])


@either
def test_groups_reach_the_splitter(ensemble):
    groups = np.arange(120) % 7
    folds = list(GroupKFold(3).split(X, y, groups))
    by_groups = ensemble(MEMBERS, cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert_array_equal(by_groups.predict(X), ensemble(MEMBERS, cv=folds).fit(X, y).predict(X))


@either
def test_prefit_members_stay_as_they_are_and_survive_cloning_when_frozen(ensemble):
    fitted = [(name, clone(member).fit(X[:60], y[:60])) for name, member in MEMBERS]
    before = pickle.dumps(fitted)
    model = ensemble(fitted, cv="prefit").fit(X[60:], y[60:])
    assert pickle.dumps(fitted) == before
    frozen = ensemble([(name, FrozenEstimator(member)) for name, member in fitted], cv="prefit")
    assert_array_equal(clone(frozen).fit(X[60:], y[60:]).predict(X), model.predict(X))
    with pytest.raises(NotFittedError, match="'ridge' is not"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("ensemble", [WeightedAverageClassifier, StackingClassifier])
def test_folds_that_lack_classes(ensemble):
    labels = np.array(["flat"] * 30 + ["up", "flat"] * 30 + ["down", "up", "flat"] * 10)
    model = ensemble(CLASSIFIERS, cv=RollingSplit(20, 1, 20, 20)).fit(X, labels)
    assert model.classes_.tolist() == ["down", "flat", "up"]
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("ensemble", [WeightedAverageClassifier, StackingClassifier])
def test_a_holdout_that_lacks_a_class(ensemble):
    labels = np.array(["a", "b", "long name"])[np.digitize(y, [0.3, 1.2])]
    fitted = [(name, clone(member).fit(X[:60], labels[:60])) for name, member in CLASSIFIERS]
    holdout = (np.arange(120) >= 60) & (labels != "long name")
    model = ensemble(fitted, cv="prefit").fit(X[holdout], labels[holdout].astype("U1"))
    assert model.classes_.tolist() == ["a", "b", "long name"]
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))
    with pytest.raises(TypeError, match="not of the members' kind"):
        model.fit(X, y > 1)


@either
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "non-empty list"),
        ([Ridge()], r"\(name, estimator\) pairs"),
        ([("a", Ridge()), ("a", Ridge())], "'a' more than once"),
        ([("cv", Ridge())], "reserved"),
        ([("a", "drop")], "at least one must remain"),
        ([("a", Ridge)], "'a' is unsuitable"),
        ([("a", LogisticRegression())], "must be a regressor"),
        ([("a", Ridge()), ("b", NanAtRow())], "'b' predicted NaN or infinity at row 77"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_earlier_model(ensemble, members, message):
    model = ensemble(MEMBERS).fit(X, y)
    before = model.predict(X)
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(estimators=members).fit(X, y)
    assert_array_equal(model.predict(X), before)


@either
def test_nan_from_a_member_at_prediction(ensemble):
    model = ensemble([("a", Ridge()), ("b", NanAtRow())]).fit(X[:70], y[:70])
    with pytest.raises(ValueError, match="'b' predicted NaN or infinity at row 77"):
        model.predict(X)


@pytest.mark.slow
@either
def test_nested_ensembles_are_identical_on_any_backend(ensemble, client):
    import dask.array

    bagged = BaggingRegressor(Ridge(), n_estimators=4, random_state=0)
    model = ensemble([("bagged", bagged), *MEMBERS], cv=3)

    def results(n_jobs):
        scores = cross_validate(model, X, y, cv=3, spans=SPANS, n_jobs=n_jobs)["test_score"]
        return np.append(scores, model.set_params(n_jobs=n_jobs).fit(X, y, spans=SPANS).predict(X))

    serial = results(1)
    assert_array_equal(results(3), serial)
    with use_dask(client):
        assert_array_equal(results(None), serial)
        lazy = dask.array.from_array(X, chunks=(50, 3))
        assert_allclose(model.fit(lazy, y, spans=SPANS).predict(lazy).compute(), serial[3:])


@pytest.mark.parametrize("spans", [None, SPANS])
@pytest.mark.parametrize("cv", [3, RollingSplit(20, 1, 20, 20), "prefit"], ids=str)
def test_a_dask_frame_gives_the_in_memory_stack(cv, spans):
    import dask.dataframe

    frame = pd.DataFrame(X, columns=list("abc"))
    lazy = dask.dataframe.from_pandas(frame, npartitions=3)
    members = [(name, clone(member).fit(frame, y)) for name, member in MEMBERS]
    model = StackingRegressor(members, cv=cv, passthrough=True)
    expected = model.fit(frame, y, spans=spans).predict(frame)
    assert_allclose(model.fit(lazy, y, spans=spans).predict(frame), expected)
    assert model.feature_names_in_.tolist() == list("abc")


@pytest.mark.slow
@either
def test_bagged_members_take_more_data_than_a_worker_holds(ensemble, client, monkeypatch):
    import dask.array

    limit = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    monkeypatch.setattr("fastens._engine.cluster.waves.ITEM_SHARE", X.nbytes / 2 / limit)
    bagged = BaggingRegressor(Ridge(), n_estimators=2, max_samples=20, random_state=0)
    lazy, model = dask.array.from_array(X, chunks=(50, 3)), ensemble([("bagged", bagged)], cv=2)
    with use_dask(client):
        predicted = model.fit(lazy, y, spans=SPANS).predict(X)
    assert_allclose(predicted, model.fit(X, y, spans=SPANS).predict(X))


def test_a_t1_given_as_groups_purges_a_number_of_folds():
    days = pd.date_range("2024", periods=130)
    t1, model = pd.Series(days[10:], days[:120]), WeightedAverageRegressor(MEMBERS)
    assert_array_equal(model.fit(X, y, groups=t1).weights_, model.fit(X, y, spans=t1).weights_)
