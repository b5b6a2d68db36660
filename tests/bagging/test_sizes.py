"""What `max_samples="auto"` does to bagging and forests alone. See also test_defaults.py."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

import fastens
from fastens import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from tests.markets import fresh_rows, market, skill


def test_a_nearly_exact_signal_reaches_the_classic_forest():
    X, _, spans = market(1_000)
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    forest = RandomForestRegressor(10, random_state=0).fit(X, y, spans=spans)
    assert (forest.max_samples_, forest.max_features_) == (1_000, 6)
    assert forest.min_samples_leaf_ < 5


@pytest.mark.parametrize("max_samples", [None, 300, "uniqueness"])
def test_a_given_size_changes_nothing_else(max_samples):
    X, y, spans = market(600)
    plain = RandomForestClassifier(5, max_samples=max_samples, random_state=0)
    plain.fit(X, y > 0, spans=spans)
    assert (plain.bag_rule_, plain.shrinkage_) == ("given", 1)
    assert (plain.min_samples_leaf_, plain.max_features_) == (1, 2)


@pytest.mark.parametrize("leaf", [1, 50])
def test_given_tree_settings_are_obeyed_and_the_bags_suit_them(leaf):
    X, y, spans = market(2_000, strength=1)
    forest = RandomForestRegressor(10, min_samples_leaf=leaf, max_features=5, random_state=0)
    forest.fit(X, y, spans=spans)
    assert leaf <= min(tree.structure_.n_rows.min() for tree in forest) < 1.5 * leaf
    assert all(tree.max_features_ == 5 and tree.get_n_leaves() > 3 for tree in forest)
    assert {len(bag) for bag in forest.estimators_samples_} == {forest.max_samples_}


def test_a_warm_start_equals_one_fit():
    X, y, spans = market(800, strength=0.3)
    whole = RandomForestRegressor(12, random_state=0).fit(X, y, spans=spans)
    grown = RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, y, spans=spans)
    grown.set_params(n_estimators=12).fit(X, y, spans=spans)
    assert np.array_equal(grown.predict(X), whole.predict(X))


@pytest.mark.parametrize("classes", [False, True])
def test_shrinkage_lives_in_the_trees(classes, tmp_path):
    X, y, spans = market(800)
    X = X.astype(np.float32)
    kind = RandomForestClassifier if classes else RandomForestRegressor
    forest = kind(10, random_state=0).fit(X, np.digitize(y, [-2, 2]) if classes else y, spans=spans)
    assert forest.shrinkage_ < 0.5
    forest.save(tmp_path / "forest")
    loaded, method = fastens.load(tmp_path / "forest"), "predict_proba" if classes else "predict"
    expected = getattr(forest, method)(X)
    assert np.array_equal(getattr(loaded, method)(X), expected)
    assert (loaded.max_samples_, loaded.shrinkage_) == (forest.max_samples_, forest.shrinkage_)
    assert getattr(forest.to_sklearn(), method)(X) == pytest.approx(expected)
    assert np.mean([getattr(tree, method)(X) for tree in forest], axis=0) == pytest.approx(expected)


def test_an_exported_forest_can_be_refitted():
    X, y, _ = market(200)
    assert len(RandomForestRegressor(3).fit(X, y).to_sklearn().fit(X, y)) == 3


def test_several_outputs_are_chosen_for_together():
    X, y, spans = market(1_500, strength=1)
    X_new, y_new = fresh_rows(strength=1)
    numbers = RandomForestRegressor(30, random_state=0).fit(X, np.c_[y, -y], spans=spans)
    assert skill(-numbers.predict(X_new)[:, 1], y_new, y.mean()) > 0.25
    classes = RandomForestClassifier(30, random_state=0)
    classes.fit(X, np.c_[y > 0, np.digitize(y, [-9, 9])], spans=spans)
    assert np.mean(classes.predict(X_new)[:, 0] == (y_new > 0)) > 0.6


def test_a_learner_that_needs_more_rows_gets_them():
    X, y, spans = market(1_500)
    model = BaggingRegressor(KNeighborsRegressor(200), 3, random_state=0).fit(X, y, spans=spans)
    assert model.max_samples_ >= 200
    assert model.shrinkage_ == 1
    assert np.isfinite(model.predict(X[:3])).all()


def test_the_out_of_bag_score_costs_no_skill():
    X, y, spans = market(2_000, strength=0.3)
    X_new, y_new = fresh_rows(strength=0.3)
    plain, scored = (
        RandomForestRegressor(oob_score=oob, random_state=0).fit(X, y, spans=spans)
        for oob in (False, True)
    )
    assert (scored.max_samples_, scored.shrinkage_) == (plain.max_samples_, plain.shrinkage_)
    skills = [skill(model.predict(X_new), y_new, y.mean()) for model in (plain, scored)]
    assert skills[1] > skills[0] - 0.015 > 0.1


def test_choosing_does_not_inflate_the_out_of_bag_score():
    scores = []
    for seed in range(12):
        X, y, spans = market(1_000, seed=seed)
        forest = RandomForestRegressor(50, oob_score=True, random_state=0)
        scores.append(forest.fit(X, y, spans=spans).oob_score_)
    assert -0.05 < np.mean(scores) < 0
