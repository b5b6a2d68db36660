import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose
from scipy import stats

from fastens import DecisionTreeRegressor, ExtraTreesClassifier, ExtraTreesRegressor

rng = np.random.default_rng(0)
X = rng.standard_t(4, (2000, 5))
Z = X[:, 0] + np.tanh(X[:, 1] * X[:, 2]) + rng.normal(0, 0.5, len(X))
X[rng.random(X.shape) < 0.05] = np.nan


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (ExtraTreesRegressor, Z),
        (ExtraTreesClassifier, Z > 0),
        (ExtraTreesClassifier, Z.clip(-2, 2) // 1),
    ],
)
def test_they_score_as_scikit_learns_do_and_export_to_them(kind, y):
    theirs = getattr(sklearn.ensemble, kind.__name__)
    model, peer = (each(30, random_state=0).fit(X[:1000], y[:1000]) for each in (kind, theirs))
    assert model.score(X[1000:], y[1000:]) == pytest.approx(
        peer.score(X[1000:], y[1000:]), abs=0.03
    )
    assert model.score(X[:1000], y[:1000]) > 0.995
    assert type(model.to_sklearn()) is theirs
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))


def test_thresholds_are_uniform_in_value_and_not_in_rank():
    x = np.linspace(0, 1, 600)[:, None] ** 3
    model = ExtraTreesRegressor(300, max_depth=1, random_state=0).fit(x, x[:, 0])
    assert stats.kstest([tree.structure_.thresholds[0] for tree in model], "uniform").pvalue > 0.01


@pytest.mark.parametrize("n_rows", [5, 300])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_node_takes_the_best_of_its_features_own_cuts(n_rows, n_outputs):
    rng = np.random.default_rng(n_rows)
    X, y = rng.normal(size=(n_rows, 11)), rng.normal(size=(n_rows, n_outputs))
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.exponential(size=n_rows)

    def error(X, seed):
        stump = DecisionTreeRegressor(splitter="random", max_depth=1, random_state=seed)
        leaves = stump.fit(X, y, weights).apply(X)
        means = np.array([np.average(y, 0, weights * (leaves == leaf)) for leaf in leaves])
        return weights @ ((y - means) ** 2).sum(axis=1)

    for seed in range(5):  # A feature's cut follows from the seed, whatever the others hold.
        alone = [error(np.where(np.arange(11) == k, X, 0), seed) for k in range(11)]
        assert error(X, seed) == pytest.approx(min(alone))
