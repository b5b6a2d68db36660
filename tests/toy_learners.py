"""Learners that record what they are given, or misbehave on purpose."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin


class Unweighted(RegressorMixin, BaseEstimator):
    """Keeps its rows, and predicts their mean target."""

    def fit(self, X, y):
        self.X_, self.mean_ = np.asarray(X), np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class Recorder(Unweighted):
    def fit(self, X, y, sample_weight=None, spans=None):
        self.weights_, self.spans_, self.process_ = sample_weight, spans, os.getpid()
        return super().fit(X, y)


class Troubled(Unweighted):
    """Sleeps, logs each fit in `folder`, warns, raises or kills its process."""

    def __init__(self, trouble=None, seconds=0.0, folder=None):
        self.trouble = trouble
        self.seconds = seconds
        self.folder = folder

    def fit(self, X, y):
        if self.folder:
            Path(self.folder, f"{os.getpid()}-{time.time_ns()}").touch()
        time.sleep(self.seconds)
        if self.trouble == "warn":
            warnings.warn("thin ice", UserWarning, stacklevel=1)
        if self.trouble == "raise":
            raise ZeroDivisionError("no luck")
        if self.trouble == "crash":
            os._exit(1)
        return super().fit(X, y)
