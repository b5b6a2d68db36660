"""Scores that need only a model's predictions, and our own fast forms of the most common ones.

A metric first reads the test rows and then judges any number of predictions for them, because
importances and searches score the same rows many times.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from fastens._data.dataset import Dataset
from fastens.evaluation.answers import row_dates, without_features
from fastens.evaluation.ranks import DatedRanks, area_under_roc, check_order
from fastens.learners.predictions import predict_member

Classes = NDArray[Any] | None
Judge = Callable[[str, NDArray[Any]], float]  # From a method's name and what it returned.


@dataclass(frozen=True)
class Metric:
    """A score of what the first of `methods` that a model has returns. Higher is better."""

    name: str
    judge: Callable[[Dataset, Classes], Judge]
    methods: tuple[str, ...] = ("predict",)
    classes: Classes = None  # Of all the rows, where a fold or its model may lack some.
    within_time: bool | None = False  # Whether it compares only rows of one date; None is unknown.

    def method_of(self, model: Any) -> str:
        offered = [method for method in self.methods if hasattr(model, method)]
        if "predict_proba" in offered and self._lacks_classes(model):
            return "predict_proba"  # Zero is the only true answer for an unseen class.
        if not offered:
            wanted = " or ".join(self.methods)
            raise AttributeError(f"{self.name} needs {wanted}, which {type(model).__name__} lacks")
        return offered[0]

    def output(self, model: Any, X: Any, method: str) -> NDArray[Any]:
        return self.for_all_classes(model, method, predict_member(model, X, method))

    def for_all_classes(self, model: Any, method: str, output: NDArray[Any]) -> NDArray[Any]:
        """The output, with a column for each class that the model never saw, ranked last."""
        if method == "predict" or not self._lacks_classes(model):
            return output
        assert self.classes is not None
        if output.ndim == 1:
            output = np.column_stack([-output, output])
        unseen = np.zeros(len(output), output.dtype)
        if method != "predict_proba":
            unseen += output.min() - 1
        columns = pd.Index(model.classes_).get_indexer(self.classes)  # -1 takes the last column.
        return np.column_stack([output, unseen])[:, columns]

    def score(self, model: Any, test: Dataset) -> float:
        return self.rescorer(model, test)()

    def rescorer(self, model: Any, test: Dataset) -> Callable[..., float]:
        """A function that scores all the test rows, or those of a mask, from one prediction."""
        method = self.method_of(model)
        output, answers = self.output(model, test.X, method), without_features(test)
        if self.judge is accuracy and test.y.ndim == 1:  # Text is slow to compare again.
            hits = output.ravel() == test.y
            output, answers = hits, replace(answers, y=np.ones(len(hits), bool))

        def rescore(kept: NDArray[np.bool_] | None = None) -> float:
            if kept is None:
                return self.judge(answers, self.classes)(method, output)
            if self.within_time is False:  # It reads neither dates nor labels, so none are copied.
                part = Dataset(
                    None, answers.y[kept], None if test.weights is None else test.weights[kept]
                )
            else:
                part = answers.take(np.flatnonzero(kept))
            return self.judge(part, self.classes)(method, output.compress(kept, 0))

        return rescore

    def _lacks_classes(self, model: Any) -> bool:
        return self.classes is not None and not np.array_equal(model.classes_, self.classes)


def accuracy(test: Dataset, _: Classes) -> Judge:
    """scikit-learn's metric without its checks of y, which cost more than many predictions."""

    def judge(_: str, predicted: NDArray[Any]) -> float:
        right = np.reshape(predicted, test.y.shape) == test.y
        return _mean(right.all(axis=1) if right.ndim > 1 else right, test.weights)

    return judge


def neg_squared_error(test: Dataset, _: Classes, root: bool = False) -> Judge:
    """As `accuracy`. Several outputs count equally."""
    y = test.y.reshape(len(test.y), -1).astype(np.float64, copy=False)

    def judge(_: str, predicted: NDArray[Any]) -> float:
        errors = np.reshape(predicted, y.shape) - y
        squares = [_mean(column, test.weights) for column in np.square(errors, out=errors).T]
        if not np.isfinite(squares).all() and not np.isfinite(predicted).all():
            raise ValueError("the predictions contain NaN or infinity")
        return -float(np.mean(np.sqrt(squares) if root else squares))

    return judge


def r2(test: Dataset, _: Classes) -> Judge:
    """As `accuracy`. Several outputs and a constant y are left to scikit-learn."""
    y, weights = test.y, test.weights
    spread = _mean((y - _mean(y, weights)) ** 2, weights) if y.ndim == 1 else 0
    if not spread > 0:
        return lambda _, predicted: float(r2_score(y, predicted, sample_weight=weights))
    error = neg_squared_error(test, None)
    return lambda method, predicted: 1 + error(method, predicted) / spread


def neg_log_loss(test: Dataset, classes: Classes) -> Judge:
    """A class that the model never saw gets the smallest probability that scikit-learn allows."""
    cells = np.arange(len(test.y)), _class_numbers(test, classes)

    def judge(_: str, probabilities: NDArray[Any]) -> float:
        least = np.finfo(np.result_type(probabilities, np.float32)).eps
        return _mean(np.log(probabilities[cells].clip(least, 1 - least)), test.weights)

    return judge


def roc_auc(test: Dataset, classes: Classes) -> Judge:
    """For two classes."""
    positive = _class_numbers(test, classes) == 1
    return lambda _, output: area_under_roc(positive, _confidence(output), test.weights)


def rank_ic(test: Dataset, classes: Classes) -> Judge:
    """The mean over dates of Spearman's correlation. Classes count in their sorted order."""
    y = test.y.ravel() if classes is None else _class_numbers(test, classes)
    ranks = DatedRanks(y, row_dates(test, "scoring='rank_ic'"), test.weights)

    def judge(method: str, output: NDArray[Any]) -> float:
        if classes is not None and method == "predict":
            output = pd.Index(classes).get_indexer(output.ravel())
        return ranks.mean_correlation(output if method == "predict" else _confidence(output))

    return judge


def own_metric(name: str, classes: Classes) -> Metric | None:
    """Our form of the named metric for one column of `classes`, or for regression."""
    confidence = "decision_function", "predict_proba"
    binary = classes is not None and len(classes) == 2
    if name == "rank_ic":
        if classes is not None:
            check_order(classes)
        methods = ("predict_proba", "decision_function")[: 0 if classes is None else 1 + binary]
        return Metric(name, rank_ic, (*methods, "predict"), classes, within_time=True)
    if classes is None:
        judge = _OF_REGRESSION.get(name)
        return None if judge is None else Metric(name, judge)
    if name == "roc_auc" and binary:
        return Metric(name, roc_auc, confidence, classes)
    if name == "neg_log_loss":
        return Metric(name, neg_log_loss, ("predict_proba",), classes)
    return Metric(name, accuracy) if name == "accuracy" else None


_OF_REGRESSION: dict[str, Callable[[Dataset, Classes], Judge]] = {
    "r2": r2,
    "neg_mean_squared_error": neg_squared_error,
    "neg_root_mean_squared_error": partial(neg_squared_error, root=True),
}


def _confidence(output: NDArray[Any]) -> NDArray[Any]:
    """A number that rises with the expected class, from probabilities or a decision function."""
    return output if output.ndim == 1 else (output * np.arange(output.shape[1])).sum(axis=1)


def _class_numbers(test: Dataset, classes: Classes) -> NDArray[np.intp]:
    return np.asarray(pd.Index(classes).get_indexer(test.y.ravel()))


def _mean(values: NDArray[Any], weights: NDArray[np.float64] | None) -> float:
    return float(values.mean() if weights is None else (values * weights).sum() / weights.sum())
