import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.datasets import make_moons

from fastens import BaggingClassifier, GaussianMixtureClassifier
from tests.samples import planted


def test_one_component_is_bayes_rule_over_gaussians():
    X, y = planted(n_classes=3)
    X, y = X[:250], y[:250]
    joint = np.column_stack(
        [
            np.mean(y == c)
            * multivariate_normal(X[y == c].mean(0), np.cov(X[y == c].T, ddof=0)).pdf(X)
            for c in range(3)
        ]
    )
    model = GaussianMixtureClassifier(reg_covar=0).fit(X, y)
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)


def test_bagged_mixtures_learn_curved_classes_in_any_units():
    X, y = make_moons(400, noise=0.1, random_state=0)
    model = BaggingClassifier(GaussianMixtureClassifier(3), 3, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert model.score(X, y) > 0.97
    assert_allclose(model.fit(X * 1e-6, y).predict_proba(X * 1e-6), expected, atol=1e-9)
