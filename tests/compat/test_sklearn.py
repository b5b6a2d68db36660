import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, SGDRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, plot_tree
from sklearn.utils.estimator_checks import check_estimator

import fastens
from fastens.compat import sklearn as ours

X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)), columns=list("abcd"))
Y = (X["a"] + X["b"] * X["c"] > 0).astype(int) + (X["d"] > 1)
BAGGED_OR_ADAPTIVE = [name for name in ours.__all__ if not name.startswith("Hist")]


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "fastens.compat")
    return caplog


def small(name):
    size = "n_estimators" if name in BAGGED_OR_ADAPTIVE else "max_iter"
    return getattr(ours, name)(**{size: 3}, random_state=0)


@pytest.mark.parametrize("name", BAGGED_OR_ADAPTIVE)
def test_the_originals_methods_agree_on_the_exported_trees(name, log):
    model = clone(getattr(ours, name)(n_estimators=7, random_state=0)).fit(X, Y)
    assert log.messages == [f"{name}: fitted by fastens"]
    method = "predict_proba" if is_classifier(model) else "predict"
    expected = getattr(model, method)(X)
    assert_array_equal(getattr(pickle.loads(pickle.dumps(model)), method)(X), expected)
    assert "estimators_" not in vars(model)
    assert all(isinstance(tree, BaseDecisionTree) and tree.tree_.node_count for tree in model)
    original = getattr(sklearn.ensemble, name)()
    vars(original).update(vars(model))
    assert_allclose(getattr(original, method)(X), expected)
    assert model.get_params() == original.get_params()


@pytest.mark.parametrize(
    ("name", "options", "inputs", "reason"),
    [
        ("RandomForestClassifier", {"ccp_alpha": 0.01}, X, "ccp_alpha"),
        ("RandomForestRegressor", {"criterion": "poisson"}, X, "criterion"),
        ("RandomForestClassifier", {}, sparse.eye_array(150, format="csr"), "sparse"),
        (
            "BaggingClassifier",
            {"estimator": DecisionTreeClassifier(ccp_alpha=0.01)},
            X,
            "ccp_alpha",
        ),
        ("AdaBoostClassifier", {"estimator": LogisticRegression()}, X, "not plain trees"),
    ],
)
def test_what_we_lack_falls_back_to_the_original(name, options, inputs, reason, log):
    models = [
        getattr(home, name)(n_estimators=3, random_state=0, **options)
        for home in (ours, sklearn.ensemble)
    ]
    assert_array_equal(*(model.fit(inputs, Y).predict(inputs) for model in models))
    assert "fell back" in log.text
    assert reason in log.messages[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_estimator_checks(name):
    # One check wants an R² of 0.5, which three rounds do not give the original either.
    model = small(name).set_params(max_iter=20) if name.startswith("Hist") else small(name)
    results = check_estimator(model, on_fail=None)
    failed = [result["check_name"] for result in results if result["status"] == "failed"]
    # The originals fail the two weight-equivalence checks too.
    assert not [check for check in failed if "weight_equivalence" not in check]


def test_subclasses_fall_back(log):
    class Custom(ours.BaggingClassifier):
        pass

    Custom(n_estimators=2).fit(X, Y)
    assert "fell back" in log.text
    assert not isinstance(sklearn.ensemble.BaggingClassifier(), Custom)


def test_a_failed_fit_keeps_the_model():
    model = ours.RandomForestClassifier(3, warm_start=True).fit(X, Y)
    expected = model.set_params(n_estimators=4).predict_proba(X)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(X[["a"]], Y[:9])
    assert_array_equal(model.predict_proba(X), expected)


def test_edits_to_the_members_count():
    model = ours.RandomForestRegressor(5).fit(X.to_numpy(), Y)
    del model.estimators_[1:]
    assert_allclose(model.predict(X.to_numpy()), model[0].predict(X.to_numpy()))


def test_warm_start_continues_across_a_fallback(log):
    model = ours.RandomForestClassifier(2, warm_start=True).fit(X, Y)
    thresholds = model[0].tree_.threshold
    for options in {"n_estimators": 4}, {"n_estimators": 5, "ccp_alpha": 0.1}:
        assert len(model.set_params(**options).fit(X, Y)) == options["n_estimators"]
        assert_array_equal(model[0].tree_.threshold, thresholds)
    assert ["fell back" in message for message in log.messages] == [False, False, True]


def test_features_are_cast_to_float32():
    model = ours.RandomForestRegressor(1, bootstrap=False).fit([[1.0], [1 + 1e-12]], [0, 1])
    assert model[0].tree_.node_count == 1


def test_adaboost_matches_the_original_where_bins_lose_nothing():
    models = [
        home.AdaBoostClassifier(n_estimators=8, random_state=0).fit(X, Y)
        for home in (ours, sklearn.ensemble)
    ]
    assert_allclose(*(model.estimator_weights_ for model in models))
    assert_allclose(*(list(model.staged_predict_proba(X)) for model in models))


def test_bagged_linear_models_keep_their_decision_function():
    model = ours.BaggingClassifier(LogisticRegression(), 3, max_features=3).fit(X, Y)
    assert model.decision_function(X).shape == (150, 3)
    assert not hasattr(ours.BaggingClassifier().fit(X, Y), "decision_function")


def test_a_rare_class_leaves_every_member_usable():
    rare = np.arange(150) == 0
    linear = ours.BaggingClassifier(LogisticRegression(), random_state=0).fit(X, rare)
    assert linear.decision_function(X).shape == (150,)
    trees = ours.BaggingClassifier(DecisionTreeClassifier(class_weight="balanced"), random_state=0)
    assert all(tree.tree_.node_count for tree in trees.fit(X, rare))


def test_inspection_tools_read_the_trees():
    model = ours.RandomForestRegressor(3, max_depth=2, random_state=0).fit(X, Y)
    assert len(plot_tree(model[0], ax=FigureCanvasAgg(Figure()).figure.subplots())) >= 7
    assert np.ptp(partial_dependence(model, X, ["a"], method="recursion").average) > 0


@pytest.mark.slow
def test_shap_explains_patched_and_exported_forests():
    import shap

    with fastens.patch():
        names = "RandomForestRegressor", "ExtraTreesRegressor", "HistGradientBoostingRegressor"
        patched = [small(name).fit(X, Y) for name in names]
        for model in *patched, fastens.RandomForestRegressor(4).fit(X, Y).to_sklearn():
            expected, explainer = model.predict(X), shap.TreeExplainer(model)
            totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
            assert_allclose(totals, expected, atol=1e-9)


@pytest.mark.slow
def test_models_work_in_joblib_processes():
    model = ours.RandomForestClassifier(5, random_state=0)
    assert_array_equal(cross_val_score(model, X, Y, n_jobs=2), cross_val_score(model, X, Y))


def pair(name, *arguments, **options):
    """The patched estimator and the original."""
    return [getattr(home, name)(*arguments, **options) for home in (ours, sklearn.ensemble)]


@pytest.mark.filterwarnings("ignore:class_weight presets")
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {0: 3}])
@pytest.mark.parametrize("weights", [None, np.arange(150) % 4])
def test_trees_get_the_originals_rows_and_weights(bootstrap, class_weight, weights, log):
    options = {"bootstrap": bootstrap, "max_samples": 0.7 if bootstrap else None, "max_depth": 1}
    models = pair("RandomForestClassifier", class_weight=class_weight, random_state=4, **options)
    for model in models:
        for n_trees in 1, 2:
            model.set_params(n_estimators=n_trees, warm_start=True).fit(X, Y, weights)
    assert "fell back" not in log.text
    assert_array_equal(*(model.estimators_samples_ for model in models))
    for tree, theirs in zip(*models, strict=True):
        assert tree.get_params() == theirs.get_params()
        assert tree.tree_.n_node_samples[0] == theirs.tree_.n_node_samples[0]
        assert_allclose(tree.tree_.value[0], theirs.tree_.value[0], rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights", [None, 1 + np.arange(150) % 4])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (LogisticRegression(tol=1e-10), {"oob_score": True, "max_features": 3}),
        (LogisticRegression(tol=1e-10, class_weight={0: 5}), {"bootstrap_features": True}),
        (LogisticRegression(tol=1e-10), {"bootstrap": False, "max_samples": 70}),
        (DecisionTreeClassifier(max_depth=1, class_weight="balanced"), {"oob_score": True}),
    ],
)
def test_bagging_is_the_originals_seed_for_seed(learner, options, weights, log):
    # The labels 1 to 3 differ from their positions, which are what `class_weight` refers to.
    models = pair("BaggingClassifier", learner, 3, random_state=1, **options)
    assert_allclose(*(m.fit(X, Y + 1, weights).predict_proba(X) for m in models), atol=1e-5)
    assert log.messages == ["BaggingClassifier: fitted by fastens"]
    assert_array_equal(*(model.estimators_features_ for model in models))
    assert_array_equal(*(model.estimators_samples_ for model in models))
    if options.get("oob_score"):
        assert_allclose(*(model.oob_decision_function_ for model in models), atol=1e-5)
        assert models[0].oob_score_ == models[1].oob_score_


def test_bagged_pipelines_get_the_originals_rows():
    models = pair("BaggingRegressor", make_pipeline(StandardScaler(), SGDRegressor()), 2)
    for model in models:
        np.random.seed(0)  # noqa: NPY002
        model.fit(X, Y)
    assert_allclose(*(model.predict(X) for model in models))


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_out_of_bag_attributes_are_what_the_original_makes_of_the_trees(name):
    model = getattr(ours, name)(2, bootstrap=True, oob_score=True, warm_start=True)
    model.fit(X, Y, np.linspace(0, 1, 150)).set_params(n_estimators=4)
    model.fit(X, Y, np.linspace(0, 1, 150))
    attribute = "oob_decision_function_" if is_classifier(model) else "oob_prediction_"
    score, table = vars(model).pop("oob_score_"), vars(model).pop(attribute)
    with pytest.warns(UserWarning, match="Warm-start fitting without increasing"):
        model.fit(X, Y, np.linspace(0, 1, 150))
    assert model.oob_score_ == pytest.approx(score)
    assert_allclose(getattr(model, attribute), table)


@pytest.mark.parametrize("name", ours.__all__)
def test_rows_and_unnamed_columns_match_by_position(name, log):
    frame, weights = X.set_axis([3, 1, 4, 2], axis=1), pd.Series(1 + np.arange(150) % 3)
    backwards = [each.set_axis(X.index[::-1]) for each in (Y, weights)]
    model = small(name).fit(frame, *backwards)
    expected = small(name).fit(X.to_numpy(), Y.to_numpy(), weights.to_numpy()).predict(X.to_numpy())
    assert_array_equal(model.predict(frame.set_axis([1, 2, 3, 4], axis=1)), expected)
    assert "fell back" not in log.text


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", BAGGED_OR_ADAPTIVE)
@pytest.mark.parametrize("bad", [np.inf, 1e300, "text"])
def test_what_the_original_refuses_is_refused(name, bad):
    spoilt = X.assign(a=[bad, *X["a"][1:]])
    with pytest.raises(ValueError, match=r"infinity|could not convert"):
        small(name).fit(spoilt, Y)
    with pytest.raises(ValueError, match=r"infinity|could not convert"):
        small(name).fit(X, Y).predict(spoilt)


def test_a_column_of_numeric_categories_is_a_number():
    levels = X.assign(a=pd.Categorical(np.arange(150) % 5 * 10))
    models = [
        small("RandomForestRegressor").fit(each, Y) for each in (levels, levels.astype(float))
    ]
    assert_array_equal(*(model.predict(levels) for model in models))


@pytest.mark.parametrize("name", [name for name in BAGGED_OR_ADAPTIVE if "Regressor" in name])
def test_edits_to_a_trees_values_count(name):
    model = small(name).fit(X, Y)
    assert model.predict(X).any()
    for tree in model.estimators_:
        tree.tree_.value[:] = 0
    assert not model.predict(X).any()
    assert not pickle.loads(pickle.dumps(model)).predict(X).any()


def test_edits_to_adaboosts_weights_count():
    model = ours.AdaBoostClassifier(n_estimators=5).fit(X.to_numpy(), Y)
    model.estimator_weights_[1:] = 0
    assert_array_equal(model.predict(X.to_numpy()), model[0].predict(X.to_numpy()))


@pytest.mark.parametrize("name", ours.__all__)
def test_a_fit_keeps_attributes_that_others_set(name):
    class Centred(getattr(ours, name)):
        def fit(self, X, y):
            self.mean_ = X.mean()
            return super().fit(X - self.mean_, y)

    assert Centred(**small(name).get_params(deep=False)).fit(X, Y).mean_.equals(X.mean())
    model = small(name)
    model.note_ = "kept"
    assert model.fit(X, Y).note_ == "kept"


def test_out_of_bag_scores_do_not_leak_across_a_fallback():
    noise = np.random.default_rng(0).integers(2, size=150)
    model = ours.RandomForestClassifier(40, warm_start=True, random_state=0)
    weights = np.linspace(0.5, 1, 150)
    model.fit(X, noise, weights).set_params(n_estimators=41, ccp_alpha=1e-9, oob_score=True)
    assert model.fit(X, noise, weights).oob_score_ < 0.65
