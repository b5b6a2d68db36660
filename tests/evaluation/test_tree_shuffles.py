import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import fastens
from fastens import Spans, permutation_importance
from fastens.evaluation import tree_shuffles

rng = np.random.default_rng(0)
DAYS = np.arange(900) // 15
X = rng.normal(size=(900, 6))
Y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=900)
X[rng.random(X.shape) < 0.05] = np.nan
X[:, 5] = 1
CLASSES = np.array(list("abc"))[np.digitize(Y, [-1, 1])]
SMALL = {"n_estimators": 7, "max_samples": 1.0}


def both_ways(model, X, y, **options):
    """A Pipeline hides the trees, so every shuffled copy is predicted in full."""
    options = {"spans": Spans(DAYS, DAYS + 1), "cv": 2, "random_state": 0} | options
    model = model.set_params(random_state=0)
    assert tree_shuffles.walkable_trees(model.fit(X, y), X)
    return [
        permutation_importance(each, X, y, **options).importances
        for each in (model, make_pipeline(model))
    ]


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (fastens.RandomForestRegressor(**SMALL), Y, None),
        (fastens.RandomForestRegressor(**SMALL, max_depth=2), Y, "rank_ic"),  # Many rows tie.
        (fastens.RandomForestRegressor(**SMALL), 1e150 * Y, "neg_mean_absolute_error"),
        (fastens.RandomForestClassifier(**SMALL, voting="hard"), CLASSES, None),
        (fastens.RandomForestClassifier(**SMALL, max_depth=4), CLASSES, "neg_brier_score"),
        (fastens.BaggingRegressor(**SMALL, max_features=4), Y, None),
        (fastens.GradientBoostingRegressor(9, loss="poisson", max_samples=1.0), np.abs(Y), None),
        (fastens.GradientBoostingClassifier(9, max_samples=1.0), Y > 0, "roc_auc"),
        (fastens.GradientBoostingClassifier(9, max_samples=1.0), CLASSES, "neg_log_loss"),
        (fastens.DecisionTreeClassifier(max_depth=5), Y > 0, "roc_auc"),
        (fastens.DecisionTreeRegressor(min_samples_split=1000), Y, None),
    ],
)
def test_walking_changed_paths_equals_predicting_every_copy(model, y, scoring):
    ours, expected = both_ways(model, X, y, scoring=scoring, n_repeats=3)
    assert_allclose(ours, expected, rtol=1e-9, atol=1e-12)
    assert not ours[5].any()


@pytest.mark.parametrize("kind", [fastens.RandomForestRegressor, fastens.GradientBoostingRegressor])
def test_categories_with_missing_and_unseen_levels(kind):
    levels = pd.Series(np.digitize(Y, range(-3, 4)) * 7 % 10 + 10 * (DAYS > 55))
    levels = levels.mask(levels == 1).astype("category")
    ours, expected = both_ways(
        kind(**SMALL), pd.DataFrame(X).add_prefix("x").assign(level=levels), Y
    )
    assert_allclose(ours, expected, atol=1e-12)
    assert ours[-1].min() > 0.1


def test_groups_repeats_precision_and_memory_limits_change_nothing(monkeypatch):
    forest, rows = fastens.RandomForestRegressor(**SMALL), np.asfortranarray(X, np.float32)
    options = {"feature_groups": [[3, 0, 1]], "n_repeats": 11}
    ours, expected = both_ways(forest, rows, Y, **options)
    assert_allclose(ours, expected, atol=1e-12)
    monkeypatch.setattr(tree_shuffles, "_HELD_CELLS", 1000)
    assert_array_equal(both_ways(forest, rows, Y, n_jobs=3, **options)[0], ours)
