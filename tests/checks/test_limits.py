"""Inputs that take no memory, but whose size is past a limit."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from fastens import BaggingClassifier, DecisionTreeClassifier, RandomForestClassifier


def zeros(*shape):
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (BaggingClassifier(DummyClassifier()), zeros(2**31, 1), "2,147,483,647 rows"),
        (BaggingClassifier(DummyClassifier()), zeros(2, 2**26 + 1), "67,108,864 features"),
        (RandomForestClassifier(), zeros(2, 2**20 + 1), "1,048,576"),
        (DecisionTreeClassifier(), zeros(2, 2**20 + 1), "1,048,576"),
    ],
)
def test_too_many_rows_or_features_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, zeros(len(X)))


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="at most 100,000 classes"):
        BaggingClassifier(DummyClassifier()).fit(zeros(100_001, 1), np.arange(100_001))
