"""What y and the members' ballots mean for a bagged classifier and for a bagged regressor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from sklearn.utils import get_tags

from fastens._checks.scalars import check_choice
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.labels import labels_in_chunks
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.scored import Classifier, Regressor
from fastens.bagging.base import BaseBagging
from fastens.learners.learner import Ballot


class BaggedClassification(Classifier, BaseBagging):
    """Members see class numbers, and their ballots have a column a class."""

    voting: str

    def _encode_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], Ballot]:
        hard = check_choice("voting", self.voting, ("soft", "hard")) == "hard"
        y = shape_targets(y, y.ndim == 2 and get_tags(self).target_tags.multi_output)
        classes, codes = zip(*map(encode_labels, y.reshape(len(y), -1).T), strict=True)
        n_classes = tuple(map(len, classes))
        self.n_outputs_ = len(classes)
        self.classes_: Any = classes[0] if y.ndim == 1 else list(classes)
        self.n_classes_: Any = n_classes[0] if y.ndim == 1 else list(n_classes)
        encoded = codes[0] if y.ndim == 1 else np.column_stack(codes)
        # Small integers, because y is sent to every worker.
        return encoded.astype(np.min_scalar_type(-max(n_classes) - 1)), Ballot(
            self.n_outputs_, n_classes, hard
        )

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The members' mean probabilities, or their vote shares, in the order of `classes_`.

        With several outputs, a list with one array an output.
        """
        return self._by_output(self._mean_ballot(X))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._mean_ballot(X)))

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class with the highest `predict_proba`; a tie goes to the first."""
        X, committee = self._checked_rows(X), self._current_committee()
        n_classes = self.n_classes_ if self.n_outputs_ == 1 else sum(self.n_classes_)
        return labels_in_chunks(
            lambda rows: self._labels(committee.mean(rows, self.n_jobs)), X, n_classes, self.n_jobs
        )

    def _by_output(self, means: NDArray[np.float64]) -> Any:
        if self.n_outputs_ == 1:
            return means
        return np.split(means, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _labels(self, means: NDArray[np.float64]) -> Any:
        if self.n_outputs_ == 1:
            return self.classes_[means.argmax(axis=1)]
        outputs = zip(self.classes_, self._by_output(means), strict=True)
        return np.column_stack([classes[shares.argmax(axis=1)] for classes, shares in outputs])

    def _record_out_of_bag(self, means: NDArray[np.float64]) -> None:
        shares = self._by_output(means)
        if self.n_outputs_ > 1 and len(set(self.n_classes_)) == 1:
            shares = np.stack(shares, axis=2)  # scikit-learn's layout.
        self.oob_decision_function_ = shares

    def _score_ballots(self, y: NDArray[Any], means: NDArray[np.float64]) -> float:
        labels = self._labels(means)
        if callable(self.oob_score):
            return float(self.oob_score(y, labels))
        return float((labels == y).reshape(len(y), -1).all(axis=1).mean())


class BaggedRegression(Regressor, BaseBagging):
    """Members' ballots are their predictions."""

    def _encode_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], Ballot]:
        y = regression_targets(y, y.ndim == 2 and get_tags(self).target_tags.multi_output)
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        return y, Ballot(self.n_outputs_)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The mean of the members' predictions."""
        return self._predictions(self._mean_ballot(X))

    def _predictions(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        return means[:, 0] if self.n_outputs_ == 1 else means

    def _record_out_of_bag(self, means: NDArray[np.float64]) -> None:
        self.oob_prediction_ = self._predictions(means)

    def _score_ballots(self, y: NDArray[Any], means: NDArray[np.float64]) -> float:
        metric = self.oob_score if callable(self.oob_score) else r2_score
        return float(metric(y.astype(np.float64, copy=False), self._predictions(means)))
