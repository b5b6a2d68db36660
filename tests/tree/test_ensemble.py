import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastens import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastens.tree.ensemble import TreeEnsemble

X = np.random.default_rng(0).normal(size=(60, 3))


def forest(X=X):
    return RandomForestRegressor(6, max_depth=3, random_state=0).fit(X, X[:, -1])


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("n_rows", [1, 60])
def test_each_tree_adds_to_its_own_column_from_the_base(width, n_rows):
    members, base = forest().estimators_, np.arange(1.0, width + 1)
    trees, columns = [member.structure_ for member in members], np.arange(6) % width
    ensemble = TreeEnsemble(trees, [tree.values[:, 0] for tree in trees], list(columns), base)
    expected = np.tile(base, (n_rows, 1))
    for member, column in zip(members, columns, strict=True):
        expected[:, column] += member.predict(X[:n_rows])
    assert_array_equal(ensemble.predict(X[:n_rows]), expected)
    stages = list(ensemble.staged(X[:n_rows], width))
    assert len(stages) == 6 // width
    assert_array_equal(stages[-1], expected)


def test_members_refitted_in_place_count():
    model = forest()
    model.predict(X)
    model[0].fit(X, X[:, 0])
    assert_allclose(model.predict(X), np.mean([tree.predict(X) for tree in model], axis=0))


def test_trees_that_read_beyond_x_are_refused():
    narrow, wide = forest(X[:, :1]), forest()
    narrow.estimators_ += wide.estimators_
    with pytest.raises(ValueError, match=r"estimators_\[6\] was fitted on 3 features"):
        narrow.predict(X[:, :1])
    wide.n_features_in_ = 1
    for n_rows in 1, 60:
        with pytest.raises(ValueError, match="a tree reads column 2"):
            wide.predict(X[:n_rows, :1])


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("links", np.zeros_like),
        ("links", lambda links: links * 3),
        ("links", lambda links: links[:-2]),
        ("features", lambda features: features.astype(int) - 5),
        ("thresholds", lambda thresholds: thresholds[:-1]),
        ("thresholds", lambda thresholds: thresholds * np.nan),
        ("values", lambda values: values[:-1]),
        ("pure", lambda pure: pure + 9),
    ],
)
def test_edited_trees_are_refused(name, edit):
    model = DecisionTreeRegressor(max_depth=3).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="read-only"):
        getattr(model.structure_, name)[0] = 1
    model.structure_ = replace(model.structure_, **{name: edit(getattr(model.structure_, name))})
    with pytest.raises(ValueError, match=r"inconsistent|must have values"):
        model.predict(X)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_memory_is_not_quadratic_in_the_classes(voting):
    y = np.r_[np.arange(3000), np.full(3000, 2999)]
    model = RandomForestClassifier(1, max_depth=1, voting=voting).fit(y[:, None] // 2999, y)
    forest().predict(X[:1])  # Loads the kernels.
    tracemalloc.start()
    model.predict([[0.0]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
