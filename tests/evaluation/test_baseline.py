import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier

from fastens.evaluation.baseline import ClassFrequencies

CODES = np.random.default_rng(0).choice(3, 50, p=[0.2, 0.5, 0.3])
X = np.empty((len(CODES), 0))


@pytest.mark.parametrize(
    "y",
    [
        np.array(["up", "flat", "down"], object)[CODES],
        np.array(["up", "flat", "down"])[CODES],
        1.0 - CODES,
        CODES > 0,
        CODES[:, None],
        np.c_[CODES, 2 - CODES],
    ],
)
@pytest.mark.parametrize("weights", [None, np.where(CODES == 0, 9.0, 1.0)])
def test_class_frequencies_answer_as_scikit_learns_dummy(y, weights):
    ours, theirs = (kind().fit(X, y, weights) for kind in (ClassFrequencies, DummyClassifier))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
