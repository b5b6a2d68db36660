"""Sorts a search's candidates into families, whose fits on one fold share their work.

Candidates that differ only in their number of members or rounds, or in a forest's depth, form a
*line*: the smaller ones are cut out of the largest. A *family* is some lines that are fitted one
after another, so that they find the same bins and bags ready.
"""

import copy
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from fastens._checks.scalars import is_int
from fastens._data.dataset import Dataset
from fastens._engine.sharing import SharedWork
from fastens.bagging.base import BaseBagging
from fastens.bagging.forest_base import BaseForest
from fastens.evaluation.members import last_step
from fastens.learners.any_learner import AnyLearner
from fastens.resampling.plan import Draw

_OF_BINS = "max_bins", "categorical_features", "class_weight"  # Settings that change the bins.


@dataclass(frozen=True)
class Candidate:
    """One setting of a search's estimator."""

    number: int
    learner: AnyLearner
    n_members: int | None  # None where it cannot be part of a larger model.
    depth: float | None  # Likewise; infinite where there is no limit.

    @classmethod
    def of(cls, number: int, estimator: Any, has_spans: bool) -> "Candidate":
        _, step = last_step(estimator)
        learner = AnyLearner(estimator, allow_one_class=True)
        if not _has_prefixes(step) or not _is_count(step.n_estimators):
            return cls(number, learner, None, None)
        depth = None
        if _can_be_cut(step, has_spans) and (step.max_depth is None or _is_count(step.max_depth)):
            depth = step.max_depth or math.inf
        return cls(number, learner, step.n_estimators, depth)

    def holds(self, other: "Candidate") -> bool:
        """Whether another of its line is a part of this one."""
        return (other.n_members or 0) <= (self.n_members or 0) and (other.depth or 0) <= (
            self.depth or 0
        )


@dataclass(frozen=True)
class Family:
    """Lines of candidates, each from the largest down."""

    lines: list[list[Candidate]]

    def fit(self, data: Dataset, fold: Draw) -> Iterator[tuple[dict[int, Any], float]]:
        """For each fit, its seconds and the models that it gave by candidate, the largest first.

        A fit that fails gives its exception in place of a model.
        """
        work = SharedWork(len(fold.rows))
        for line in self.lines:
            while line:
                head, *line = line
                parts = [other for other in line if head.holds(other)]
                depths = {
                    int(part.depth) for part in parts if part.depth and part.depth != head.depth
                }
                started = time.perf_counter()
                try:
                    with work.used(tuple(sorted(depths))):
                        models = {head.number: head.learner(data, fold)}
                except Exception as error:
                    models, parts = {head.number: error}, []
                seconds = time.perf_counter() - started
                for part in parts:
                    if (smaller := _part_of(models[head.number], part, head)) is not None:
                        line.remove(part)
                        models[part.number] = smaller
                yield models, seconds
                models.clear()  # Or two large models would be held at once.
                smaller = None


def families(
    estimators: list[Any], settings: list[dict[str, Any]], has_spans: bool, n_wanted: int
) -> list[Family]:
    """Families as large as they can be while there are `n_wanted`, to keep all threads busy."""
    candidates = [Candidate.of(number, one, has_spans) for number, one in enumerate(estimators)]

    def line_of(candidate: Candidate) -> Hashable:
        if candidate.n_members is None:
            return candidate.number
        prefix, _ = last_step(estimators[candidate.number])
        free = ["n_estimators", *["max_depth"] * (candidate.depth is not None)]
        return _other_settings(settings[candidate.number], [prefix + name for name in free])

    def family_of(line: list[Candidate]) -> Hashable:
        number = line[0].number
        prefix, step = last_step(estimators[number])
        if not (isinstance(step, BaseBagging) or _has_prefixes(step)):
            return number
        own = [name for name in settings[number] if name.startswith(prefix)]
        return _other_settings(settings[number], set(own) - {prefix + name for name in _OF_BINS})

    candidates.sort(key=lambda one: (one.depth or 0, one.n_members or 0), reverse=True)
    lines = _grouped(candidates, line_of)
    most = max(1, len(lines) // n_wanted)
    return [
        Family(related[start : start + most])
        for related in _grouped(lines, family_of)
        for start in range(0, len(related), most)
    ]


def _has_prefixes(estimator: Any) -> bool:
    """Whether its first members or rounds are a smaller model. A subclass may add other steps."""
    if not type(estimator).__module__.startswith("fastens."):
        return False
    if isinstance(estimator, BaseBagging):
        return not estimator.oob_score
    return hasattr(estimator, "_first")


def _can_be_cut(estimator: Any, has_spans: bool) -> bool:
    """Whether it is a forest whose trees' top levels are those of a shallower one."""
    if not isinstance(estimator, BaseForest) or estimator.max_leaf_nodes is not None:
        return False
    # The bags that "auto" chooses depend on the depth.
    return not (has_spans and estimator.max_samples == "auto")


def _part_of(model: Any, part: Candidate, head: Candidate) -> Any:
    """The smaller candidate's model, or None if it needs a fit of its own after all."""
    if type(model) is Pipeline:
        name, last = model.steps[-1]
        pipeline, last = copy.copy(model), _part_of(last, part, head)
        pipeline.steps = [*model.steps[:-1], (name, last)]
        return None if last is None else pipeline
    if not _has_prefixes(model):  # The fold had one class, or the model came back wrapped.
        return None
    if not isinstance(model, BaseBagging):
        return model._first(part.n_members)
    assert part.n_members is not None
    smaller: Any = copy.copy(model)
    smaller.n_estimators, smaller.estimators_ = part.n_members, model.estimators_[: part.n_members]
    if part.depth != head.depth:
        smaller.max_depth = part.depth
        smaller.estimators_ = [_cut(member, part.depth) for member in smaller.estimators_]
    return smaller


def _cut(member: Any, depth: float | None) -> Any:
    """The top of a tree that was grown while the `SharedWork` asked for this depth."""
    top = copy.copy(member)
    top.max_depth, top.structure_ = depth, member._cuts[depth]
    return top


def _other_settings(settings: dict[str, Any], ignored: Iterable[str]) -> Hashable:
    """Equal only for equal settings. 1 and 1.0 mean different things, so types count too."""
    return frozenset(
        (name, type(value), value if isinstance(value, int | float | str) else id(value))
        for name, value in settings.items()
        if name not in ignored
    )


def _grouped(items: list[Any], key: Callable[[Any], Hashable]) -> list[list[Any]]:
    groups: dict[Hashable, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _is_count(value: Any) -> bool:
    return is_int(value) and value >= 1
