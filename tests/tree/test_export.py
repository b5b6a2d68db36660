import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import plot_tree

from fastens import RandomForestClassifier, RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4)).astype(np.float32)
Z = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
X[rng.random(X.shape) < 0.1] = np.nan
LABELS = np.array(["a", "b", "c"])[np.digitize(Z, [-1, 1])]


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (RandomForestClassifier, LABELS),
        (RandomForestClassifier, np.c_[Z > 0, np.digitize(Z, [-1, 1])]),
        (RandomForestRegressor, Z),
        (RandomForestRegressor, np.c_[Z, -Z]),
    ],
)
def test_the_export_is_a_real_forest_with_the_same_answers(kind, y):
    frame = pd.DataFrame(X, columns=list("abcd"))
    forest = kind(5, min_samples_leaf=3, random_state=0).fit(frame, y)
    exported = forest.to_sklearn()
    assert type(exported) is getattr(sklearn.ensemble, kind.__name__)
    assert exported.min_samples_leaf == 3
    method = "predict_proba" if kind is RandomForestClassifier else "predict"
    assert_allclose(*(np.hstack(getattr(model, method)(frame)) for model in (exported, forest)))
    assert_array_equal(exported.apply(frame), forest.apply(frame))
    assert_allclose(exported.feature_importances_, forest.feature_importances_)


@pytest.mark.slow
def test_shap_treelite_and_plot_tree_accept_it():
    shap, treelite = pytest.importorskip("shap"), pytest.importorskip("treelite")
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    forest = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, LABELS)
    exported, expected = forest.to_sklearn(), forest.predict_proba(X)
    explainer = shap.TreeExplainer(exported)
    assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, expected, atol=1e-6
    )
    compiled = treelite.sklearn.import_model(exported)
    assert_allclose(treelite.gtil.predict(compiled, X)[:, 0], expected, atol=1e-6)
    boxes = plot_tree(exported[0], ax=FigureCanvasAgg(Figure()).figure.subplots())
    assert sum("gini" in box.get_text() for box in boxes) == exported[0].tree_.node_count


@pytest.mark.parametrize("n_values", [2, 1000])
def test_thresholds_that_float32_would_merge_are_refused(n_values):
    seconds = np.arange(1000.0)[:, None] % n_values
    forest = RandomForestRegressor(2, random_state=0)
    forest.fit(1e9 + seconds * 86_400, seconds[:, 0]).to_sklearn()
    with pytest.raises(ValueError, match="float32"):
        forest.fit(1e9 + seconds, seconds[:, 0]).to_sklearn()


def test_price_changes_that_differ_by_rounding_are_not_refused():
    changes = np.diff(np.round(80 + np.random.default_rng(0).normal(0, 0.2, 2000).cumsum(), 2))
    forest = RandomForestRegressor(2, random_state=0).fit(changes[:, None], changes[::-1])
    single = changes[:, None].astype(np.float32)
    assert_allclose(forest.to_sklearn().predict(single), forest.predict(single))


def test_hard_voting_is_refused():
    with pytest.raises(ValueError, match="hard"):
        RandomForestClassifier(2, voting="hard").fit(X, LABELS).to_sklearn()
