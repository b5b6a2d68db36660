"""Walks the estimators that wrappers such as Pipelines and searches hold inside them."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

# The settings in which a search lists its candidates.
GRIDS = "param_grid", "param_distributions"


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def is_search(estimator: Any) -> bool:
    """Whether it tunes another estimator's parameters, as `GridSearchCV` does."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "error_score"))


def parts_of(estimator: Any) -> list[tuple[str, Any]]:
    """The estimators that this one fits, each with the setting that holds it.

    A search's candidates are among them. A frozen estimator fits nothing.
    """
    if isinstance(estimator, FrozenEstimator):
        return []
    settings = estimator.get_params(deep=False)
    return [(name, part) for name, value in settings.items() for part in _estimators_in(value)]


def with_parts(estimator: Any) -> Iterator[Any]:
    """The estimator, and all those inside it at any depth."""
    yield estimator
    for _, part in parts_of(estimator):
        yield from with_parts(part)


def grids_of(search: Any) -> list[dict[str, Any]]:
    """The dictionaries from parameter name to candidates; none if it is not a search."""
    grids = [getattr(search, name) for name in GRIDS if hasattr(search, name)]
    return [each for grid in grids for each in (grid if isinstance(grid, list) else [grid])]


def steps_on_given_rows(pipeline: Pipeline) -> list[tuple[str, Any]]:
    """The steps up to the first that adds or drops rows, as imbalanced-learn's samplers do."""
    for position, (_, step) in enumerate(pipeline.steps):
        if hasattr(step, "fit_resample"):
            return list(pipeline.steps[: position + 1])
    return list(pipeline.steps)


def _estimators_in(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [part for item in value for part in _estimators_in(item)]
    return [value] if is_estimator(value) else []
