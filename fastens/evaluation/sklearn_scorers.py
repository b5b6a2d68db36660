"""Turns what `make_scorer` returns into a `Metric`, which copes with folds that lack a class.

scikit-learn has no public way to ask a scorer for its parts, so only this file reads them.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score

from fastens._data.dataset import Dataset
from fastens.evaluation.metrics import Classes, Judge, Metric

_MADE_SCORER = type(get_scorer("r2"))


def is_made_scorer(scorer: Any) -> bool:
    return type(scorer) is _MADE_SCORER


def scorer_name(scorer: Any) -> str:
    if not is_made_scorer(scorer):
        return getattr(scorer, "__name__", "score")
    return "neg_" * (scorer._sign < 0) + getattr(scorer._score_func, "__name__", "score")


def scorer_methods(scorer: Any) -> tuple[str, ...]:
    methods = scorer._response_method
    return (methods,) if isinstance(methods, str) else tuple(methods)


def as_metric(name: str, scorer: Any, classes: Classes) -> Metric:
    judge = partial(_judge, scorer._score_func, scorer._sign, scorer._kwargs)
    within_time = False if _is_builtin(scorer._score_func) else None
    return Metric(name, judge, scorer_methods(scorer), classes, within_time)


def weights_for(function: Callable[..., Any], test: Dataset) -> dict[str, Any]:
    """The keyword that carries the test rows' weights, if there are some and it takes them."""
    if test.weights is None:
        return {}
    parameters = inspect.signature(function).parameters.values()
    takes = any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)
    return {"sample_weight": test.weights} if takes else {}


def _is_builtin(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("sklearn.")


def _judge(
    function: Callable[..., Any], sign: int, given: dict[str, Any], test: Dataset, classes: Classes
) -> Judge:
    builtin = _is_builtin(function)
    y = test.y if builtin else test.labelled_y()
    options = given | weights_for(function, test)

    def judge(method: str, output: NDArray[Any]) -> float:
        if method == "predict" or classes is None:
            return sign * float(function(y, output, **options))
        return sign * _score_confidence(function, builtin, y, output, classes, options)

    def judge_if_defined(method: str, output: NDArray[Any]) -> float:
        try:
            return judge(method, output)
        except ValueError:
            if builtin and classes is not None and (test.y == test.y[0]).all():
                return np.nan  # Some metrics refuse a single class, where others give NaN.
            raise

    return judge_if_defined


def _score_confidence(
    function: Callable[..., Any],
    builtin: bool,
    y: Any,
    output: NDArray[Any],
    classes: NDArray[Any],
    options: dict[str, Any],
) -> float:
    """`output` has a column for each class, or is a decision function for the second of two."""
    parameters = inspect.signature(function).parameters
    if builtin and "labels" in parameters:
        options = {"labels": classes} | options
    if len(classes) == 2:
        default = parameters["pos_label"].default if "pos_label" in parameters else None
        positive = options.get("pos_label", default)
        first = positive is not None and bool(positive == classes[0])
        if builtin and positive is None and "pos_label" in parameters:
            options = options | {"pos_label": classes[1]}
        output = output[:, int(not first)] if output.ndim == 2 else -output if first else output
    elif function is average_precision_score or (
        function is roc_auc_score and options.get("multi_class") == "ovr"
    ):
        return _one_against_the_rest(function, np.ravel(y)[:, None] == classes, output, options)
    return float(function(y, output, **options))


def _one_against_the_rest(
    function: Callable[..., Any], marks: NDArray[np.bool_], output: Any, options: dict[str, Any]
) -> float:
    """Averages over the classes that the test rows hold, since the others have no score."""
    tested = marks.any(axis=0)
    if tested.sum() < 2:
        return np.nan
    options = {name: options[name] for name in options.keys() - {"labels", "multi_class"}}
    return float(function(marks[:, tested], output[:, tested], **options))
