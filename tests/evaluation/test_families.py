"""Shared bins, bags and prefixes must give the very scores of separate fits, in fewer fits."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

import fastens
from fastens import PurgedSearchCV, Spans, cross_validate
from fastens._engine import sharing
from fastens.evaluation.families import families
from fastens.learners.any_learner import AnyLearner
from fastens.resampling.bags import BagPlan
from fastens.tree.bins import Bins
from fastens.tree.packed import PackedTrees

rng = np.random.default_rng(0)
DAYS = np.arange(1200) // 6
SPANS = Spans(DAYS, DAYS + 2)
X = rng.normal(size=(1200, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=1200)
CLASSES = np.array(list("abc"))[np.digitize(Y, [-1, 1])]
MESSY = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X)).add_prefix("x")
MESSY["kind"] = pd.Categorical(np.digitize(Y, range(-3, 4)) * 7 % 10)
BAGS = {"n_estimators": 4, "max_samples": 0.5, "random_state": 0}
SIZES = {"n_estimators": [2, 4], "max_depth": [1, 4, None]}


def searched(model, grid, X, y, monkeypatch, weights=None):
    """The search's fits a fold, once its scores are known to be those of separate ones."""
    fits, fit = [], AnyLearner.__call__
    options = {"cv": 2, "scoring": "neg_log_loss" if y.dtype.kind != "f" else None, "n_jobs": 1}

    def counted(learner, *arguments):
        fits.append(type(learner.template))
        return fit(learner, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(AnyLearner, "__call__", counted)
        results = (
            PurgedSearchCV(model, grid, refit=False, **options)
            .fit(X, y, weights, SPANS)
            .cv_results_
        )
    for number, settings in enumerate(results["params"]):
        alone = clone(model).set_params(**settings)
        expected = cross_validate(alone, X, y, spans=SPANS, sample_weight=weights, **options)
        scores = [results[f"split{fold}_test_score"][number] for fold in range(2)]
        assert_array_equal(scores, expected["test_score"], err_msg=str(settings))
    return fits.count(type(model)) / 2


@pytest.mark.parametrize(
    ("model", "grid", "X", "y", "n_fits"),
    [
        (fastens.RandomForestRegressor(**BAGS), SIZES | {"max_features": [1, 1.0]}, X, Y, 2),
        (fastens.RandomForestRegressor(random_state=0), SIZES, X, Y, 3),
        (fastens.GradientBoostingRegressor(random_state=0), {"n_estimators": [2, 4]}, X, Y, 2),
        (fastens.RandomForestClassifier(**BAGS, class_weight="balanced"), SIZES, MESSY, CLASSES, 1),
        (fastens.ExtraTreesRegressor(**BAGS, monotonic_cst={"x2": 1}), SIZES, MESSY, Y, 1),
        (fastens.RandomForestRegressor(**BAGS, max_leaf_nodes=9), SIZES, X, Y, 3),
        (
            fastens.RandomForestRegressor(**BAGS),
            {"max_bins": [4, None], "max_samples": [99, 1.0]},
            X,
            Y,
            4,
        ),
        (
            fastens.BaggingRegressor(Ridge(), **BAGS, max_features=2),
            {"n_estimators": [1, 3]},
            X,
            Y,
            1,
        ),
        (fastens.GradientBoostingClassifier(**BAGS), SIZES, MESSY, CLASSES, 3),
        (fastens.AdaBoostRegressor(random_state=0), {"n_estimators": [1, 3]}, X, Y, 1),
        (
            Pipeline([("fill", SimpleImputer()), ("trees", fastens.RandomForestRegressor(**BAGS))]),
            {"fill__strategy": ["mean", "median"], "trees__max_depth": [2, 5]},
            MESSY.drop(columns="kind"),
            Y,
            2,
        ),
    ],
)
@pytest.mark.thorough
def test_prefixes_share_a_fit(model, grid, X, y, n_fits, monkeypatch):
    weights = np.linspace(0.3, 1.7, len(y))
    assert searched(model, grid, X, y, monkeypatch, weights) == n_fits


def test_no_model_is_grown_larger_than_a_candidate(monkeypatch):
    grid = [{"n_estimators": [n], "max_depth": [depth]} for n, depth in [(5, 2), (2, 6), (3, 1)]]
    assert searched(fastens.RandomForestRegressor(**BAGS), grid, X, Y, monkeypatch) == 2


def test_a_folds_rows_bins_and_bags_are_made_once(monkeypatch):
    made = []
    for kind, name in (sharing, "take_rows"), (Bins, "encode"), (BagPlan, "__getitem__"):

        def counted(*arguments, name=name, original=getattr(kind, name)):  # noqa: B008
            made.append(name)
            return original(*arguments)

        monkeypatch.setattr(kind, name, counted)
    grid = {"min_samples_leaf": [1, 5, 20]}
    search = PurgedSearchCV(
        fastens.RandomForestRegressor(**BAGS), grid, cv=2, refit=False, n_jobs=1
    )
    search.fit(np.asfortranarray(MESSY), Y, spans=SPANS)  # No fold of it is a view.
    assert Counter(made) == {"take_rows": 2, "encode": 2, "__getitem__": 2 * 4}


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (fastens.RandomForestRegressor(**BAGS), Y, "rank_ic"),
        (fastens.ExtraTreesClassifier(**BAGS), CLASSES, "accuracy"),
        (fastens.RandomForestClassifier(**BAGS, voting="hard"), Y > 0, "roc_auc"),
        (fastens.RandomForestClassifier(**BAGS), np.where(DAYS < 3, "z", CLASSES), "neg_log_loss"),
    ],
)
def test_one_walk_predicts_for_every_size_of_a_forest(model, y, scoring, monkeypatch):
    walks, add = [], PackedTrees.add
    monkeypatch.setattr(PackedTrees, "add", lambda *given: walks.append(add(*given)))
    search = PurgedSearchCV(model, SIZES, cv=2, scoring=scoring, refit=False, n_jobs=1)
    together = search.fit(MESSY, y, spans=SPANS).cv_results_["mean_test_score"]
    assert len(walks) == 2
    search.set_params(return_train_score=True)  # That needs the models themselves.
    assert_array_equal(search.fit(MESSY, y, spans=SPANS).cv_results_["mean_test_score"], together)
    assert len(walks) == 2 + 2 * 2 * 6


def test_a_bad_setting_fails_alone():
    grid = {"max_depth": [0, 2, "deep", None], "n_estimators": [2, 10**9]}
    search = PurgedSearchCV(fastens.RandomForestRegressor(**BAGS), grid, cv=2)
    with pytest.warns(FitFailedWarning, match="6 of 8"):
        errors = search.fit(X, Y, spans=SPANS).cv_results_["error"]
    assert np.flatnonzero(errors == "").tolist() == [2, 6]


@pytest.mark.parametrize(("n_wanted", "sizes"), [(1, [6]), (2, [3, 3]), (40, [1] * 6)])
def test_families_are_split_to_keep_threads_busy(n_wanted, sizes):
    settings = [{"min_samples_leaf": leaf} for leaf in range(1, 7)]
    forests = [fastens.RandomForestRegressor(**BAGS, **one) for one in settings]
    assert [len(one.lines) for one in families(forests, settings, True, n_wanted)] == sizes
