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
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, plot_tree
from sklearn.utils.estimator_checks import check_estimator

import fastens
from fastens.compat import sklearn as ours

X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)), columns=list("abcd"))
Y = (X["a"] + X["b"] * X["c"] > 0).astype(int) + (X["d"] > 1)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "fastens.compat")
    return caplog


@pytest.mark.parametrize("name", ours.__all__)
def test_the_originals_methods_agree_on_the_exported_trees(name, log):
    model = clone(getattr(ours, name)(n_estimators=7, random_state=0)).fit(X, Y)
    assert log.messages == [f"{name}: fitted by fastens"]
    method = "predict_proba" if is_classifier(model) else "predict"
    expected = getattr(model, method)(X)
    assert "estimators_" not in vars(model)
    assert all(isinstance(tree, BaseDecisionTree) and tree.tree_.node_count for tree in model)
    original = getattr(sklearn.ensemble, name)()
    vars(original).update(vars(model))
    assert_allclose(getattr(original, method)(X), expected)
    assert_array_equal(getattr(pickle.loads(pickle.dumps(model)), method)(X), expected)
    assert model.get_params() == original.get_params()


@pytest.mark.parametrize(
    ("name", "options", "inputs", "reason"),
    [
        ("RandomForestClassifier", {"ccp_alpha": 0.01}, X, "ccp_alpha"),
        ("RandomForestRegressor", {"criterion": "poisson"}, X, "criterion"),
        ("RandomForestClassifier", {}, sparse.eye_array(150, format="csr"), "sparse"),
        (
            "BaggingClassifier",
            {"estimator": DecisionTreeClassifier(splitter="random")},
            X,
            "splitter",
        ),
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
    results = check_estimator(getattr(ours, name)(n_estimators=5), on_fail=None)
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
    model = ours.RandomForestClassifier(3).fit(X, Y)
    expected = model.predict_proba(X)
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
        patched = sklearn.ensemble.RandomForestRegressor(4).fit(X, Y)
        for model in patched, fastens.RandomForestRegressor(4).fit(X, Y).to_sklearn():
            explainer = shap.TreeExplainer(model)
            totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
            assert_allclose(totals, model.predict(X), atol=1e-9)


@pytest.mark.slow
def test_models_work_in_joblib_processes():
    model = ours.RandomForestClassifier(5, random_state=0)
    assert_array_equal(cross_val_score(model, X, Y, n_jobs=2), cross_val_score(model, X, Y))


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {0: 3}])
@pytest.mark.parametrize("weights", [None, np.arange(150) % 4])
def test_a_trees_seed_redraws_its_bag(class_weight, weights):
    model = ours.RandomForestClassifier(2, max_samples=100, class_weight=class_weight)
    model.set_params(warm_start=True).fit(X, Y, weights).set_params(n_estimators=4)
    model.fit(X, Y, weights)
    for tree, bag in zip(model, model.estimators_samples_, strict=True):
        generator, odds = np.random.RandomState(tree.random_state), model._sample_weight
        redrawn = generator.choice(150, 100, p=None if odds is None else odds / odds.sum())
        assert_array_equal(np.sort(redrawn), bag)
        assert tree.tree_.n_node_samples[0] == len(set(bag))
        assert weights is None or weights[bag].all()


def test_forests_draw_the_originals_bags():
    patched, original = (
        home.RandomForestRegressor(3, max_samples=0.5, random_state=4).fit(X, Y)
        for home in (ours, sklearn.ensemble)
    )
    assert_array_equal(patched.estimators_samples_, np.sort(original.estimators_samples_))


def test_out_of_bag_scores_do_not_leak_across_a_fallback():
    noise = np.random.default_rng(0).integers(2, size=150)
    model = ours.RandomForestClassifier(40, warm_start=True, random_state=0).fit(X, noise)
    model.set_params(n_estimators=41, ccp_alpha=1e-9, oob_score=True).fit(X, noise)
    assert model.oob_score_ < 0.65
