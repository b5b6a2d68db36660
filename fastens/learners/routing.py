"""Finds how weights and spans reach a learner, however it is wrapped.

Where plain keywords such as `step__spans` do, they are used, because they are quicker. Other
wrappers need scikit-learn's metadata routing, which is then switched on for that fit alone.
"""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sklearn
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFECV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastens.learners.nesting import is_search, parts_of, steps_on_given_rows, with_parts
from fastens.learners.purging import Receiver, cannot_purge, purge_inner_folds
from fastens.resampling.inner_folds import InnerFolds


@dataclass(frozen=True)
class Route:
    """An unfitted estimator, and how to pass it the weights and spans of a fit."""

    template: Any
    weights: tuple[str, ...] = ()  # Keywords of `fit`; none if it takes no weights.
    spans: tuple[str, ...] = ()  # Likewise.
    folds: tuple[InnerFolds, ...] = ()  # The template's inner folds that are handed the spans.
    routed: bool = False  # Whether the keywords rely on metadata routing.


def find_route(estimator: Any, with_spans: bool, user_routes: bool) -> Route:
    """The route for a copy of `estimator`. With `user_routes`, its requests for weights hold."""
    template = clone(estimator)
    folds, receivers = purge_inner_folds(template) if with_spans else ([], [])
    weights, spans = _keywords(template, "sample_weight"), _keywords(template, "spans")
    spans = spans if with_spans else []
    with sklearn.config_context(enable_metadata_routing=True):
        requested = user_routes and _consumes(template, "sample_weight")
        weighable = bool(weights) or _all_take_weights(template)
        plain = len(spans) == len(receivers) and bool(weights) == weighable and not requested
        if plain:
            return Route(template, tuple(weights), tuple(spans), tuple(folds))
        _request_weights(template, wanted=True)
        weighable = requested or (weighable and _consumes(template, "sample_weight"))
        _request_spans(template, receivers)
    return Route(
        template,
        ("sample_weight",) if weighable else (),
        ("spans",) if receivers else (),
        tuple(folds),
        routed=bool(weighable or receivers),
    )


def _keywords(estimator: Any, name: str) -> list[str]:
    """The plain keywords that carry the argument `name` to those who take it."""
    if isinstance(estimator, Pipeline):
        steps = steps_on_given_rows(estimator)
        if name == "sample_weight":  # It goes to the last step alone; any step may need spans.
            steps = steps[len(estimator.steps) - 1 :]
        return [f"{step}__{key}" for step, part in steps for key in _keywords(part, name)]
    if isinstance(estimator, TransformedTargetRegressor):
        return _keywords(estimator.regressor, name)
    if not hasattr(estimator, "fit"):
        return []
    if has_fit_parameter(estimator, name):
        return [name]
    return _keywords(estimator.estimator, name) if is_search(estimator) else []


def _consumes(estimator: Any, name: str) -> bool:
    """Whether routing would take the argument `name` to some part of the estimator."""
    try:
        return bool(get_routing_for_object(estimator).consumes("fit", [name]))
    except NotImplementedError:  # How a wrapper, such as AdaBoost, says that it routes nothing.
        return False


def _predictors(wrapper: Any) -> list[Any]:
    """The parts that weights are meant for. Steps that only transform X get none."""
    if isinstance(wrapper, Pipeline):
        last = steps_on_given_rows(wrapper)[len(wrapper.steps) - 1 :]
        return [step for _, step in last if hasattr(step, "fit")]
    return [part for _, part in parts_of(wrapper) if hasattr(part, "predict")]


def _all_take_weights(estimator: Any) -> bool:
    """If only some parts took them, the others would silently ignore how often a row was drawn."""
    if has_fit_parameter(estimator, "sample_weight"):
        return True
    predictors = _predictors(estimator)
    return bool(predictors) and all(map(_all_take_weights, predictors))


def _request_weights(estimator: Any, wanted: bool) -> None:
    """Routing refuses weights unless every part that could take them says whether it does."""
    for method in "fit", "score":
        _request_weights_unless_set(estimator, method, wanted)
    if has_fit_parameter(estimator, "spans"):
        return  # It fits its own parts.
    if isinstance(estimator, RFECV) and estimator.scoring is None:
        # Left to itself, it would make this scorer during the fit, with no request.
        estimator.scoring = "accuracy" if is_classifier(estimator) else "r2"
    if getattr(estimator, "scoring", None) is not None:
        estimator.scoring = _weighted(estimator.scoring, wanted)
    predictors = _predictors(estimator)
    for _, part in parts_of(estimator):
        _request_weights(part, wanted and any(part is each for each in predictors))


def _weighted(scoring: Any, wanted: bool) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted(each, wanted) for name, each in scoring.items()}
    if isinstance(scoring, str) and scoring in get_scorer_names():
        scoring = get_scorer(scoring)
    _request_weights_unless_set(scoring, "score", wanted)
    return scoring


def _request_weights_unless_set(target: Any, method: str, wanted: bool) -> None:
    if not hasattr(target, f"set_{method}_request"):
        return
    with suppress(NotImplementedError):
        requests = getattr(get_routing_for_object(target), method, None)  # Wrappers have none.
        if requests is None or requests.requests.get("sample_weight") is None:
            _request(target, method, sample_weight=wanted)


def _request_spans(estimator: Any, receivers: list[Receiver]) -> None:
    """Each receiver first asks under a name of its own, which shows whether routing reaches it."""
    for part in with_parts(estimator):  # A search's candidates too.
        _request(part, "fit", spans=True)
    for receiver in receivers:
        method = "split" if isinstance(receiver.target, InnerFolds) else "fit"
        _request(receiver.target, method, spans="probe")
        for wrapper in reversed(receiver.wrappers):
            if not _consumes(wrapper, "probe"):
                whom = "its folds" if method == "split" else type(receiver.target).__name__
                raise cannot_purge(wrapper, f"cannot pass them on to {whom}")
        _request(receiver.target, method, spans=True)


def _request(target: Any, method: str, **wish: bool | str) -> None:
    """Call `set_<method>_request`, if the method has such an argument."""
    setter = getattr(target, f"set_{method}_request", None)
    taken = {} if setter is None else inspect.signature(setter).parameters
    if setter is not None and ("kwargs" in taken or wish.keys() <= taken.keys()):
        setter(**wish)
