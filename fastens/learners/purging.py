"""Rewrites a nested estimator so that none of its inner folds can leak overlapping labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import has_fit_parameter

from fastens._checks.scalars import is_int
from fastens.learners.nesting import GRIDS, grids_of, is_estimator, parts_of, steps_on_given_rows
from fastens.resampling.inner_folds import InnerFolds
from fastens.spans import Spans

# Wrappers that fit each of their parts on all the rows that they get, in the same order.
_KEEP_ROWS = (
    *(ColumnTransformer, FeatureUnion, Pipeline, TransformedTargetRegressor),
    *(VotingClassifier, VotingRegressor, FixedThresholdClassifier, RFE, SelectFromModel),
    *(OneVsRestClassifier, OutputCodeClassifier, MultiOutputClassifier, MultiOutputRegressor),
)
_STACKS = StackingClassifier, StackingRegressor
# Wrappers that accept routed spans but do not honour them: they fit a part on other rows than the
# spans are for, score it on rows of their own choice, or hand the spans to the wrong part.
_MISROUTE = (
    *("IterativeImputer", "SelfTrainingClassifier", "RANSACRegressor"),
    *("StackingClassifier", "StackingRegressor"),
)


@dataclass(frozen=True)
class Receiver:
    """An inner estimator or splitter to which the wrappers above it must pass the spans."""

    target: Any
    wrappers: tuple[Any, ...]  # From the outermost to the one that holds the target.


class _CalibrationFolds(InnerFolds):
    """scikit-learn silently mixes up the classes of a fold that trains on two out of several."""

    def split(
        self, X: Any, y: Any = None, groups: Any = None, *, spans: Spans | None = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        labels = np.ravel(y)
        n_classes = len(np.unique(labels))
        for train, test in super().split(X, y, groups, spans=spans):
            if len(seen := np.unique(labels[train])) < min(n_classes, 3):
                raise ValueError(
                    f"{self.owner} has a purged fold that trains on only {seen.tolist()} of the "
                    f"{n_classes} classes, which it cannot calibrate; use more folds or more data"
                )
            yield train, test


def purge_inner_folds(estimator: Any) -> tuple[list[InnerFolds], list[Receiver]]:
    """Replace every `cv` in an unfitted estimator by purged folds, in place.

    Returns the folds that split all the rows of the outer fit, which can simply be handed its
    spans, and everything else that needs spans.
    """
    on_all_rows: list[InnerFolds] = []
    receivers: list[Receiver] = []

    def visit(part: Any, wrappers: tuple[Any, ...], gets_all_rows: bool) -> None:
        if has_fit_parameter(part, "spans"):
            receivers.append(Receiver(part, wrappers))
            return
        if isinstance(part, FrozenEstimator):
            return
        _settle_holdouts(part)
        if _makes_folds(part):
            kind = _CalibrationFolds if isinstance(part, CalibratedClassifierCV) else InnerFolds
            part.cv = kind(part.cv, f"{type(part).__name__}'s cv")
            if gets_all_rows:
                on_all_rows.append(part.cv)
            else:
                receivers.append(Receiver(part.cv, (*wrappers, part)))
        if isinstance(part, StackingRegressor) and part.final_estimator is None:
            part.final_estimator = RidgeCV()  # The default, which has folds of its own.
        _check_candidates(part)
        for name, inner in parts_of(part):
            if name not in GRIDS:
                visit(inner, (*wrappers, part), gets_all_rows and _keeps_rows(part, name, inner))

    visit(estimator, (), gets_all_rows=True)
    for receiver in receivers:
        _refuse_unreachable(receiver)
    return on_all_rows, receivers


def cannot_purge(wrapper: Any, cause: str) -> ValueError:
    return ValueError(
        f"spans were given, but {type(wrapper).__name__} {cause}, so overlapping labels would leak"
    )


def _makes_folds(estimator: Any) -> bool:
    cv = estimator.get_params(deep=False).get("cv", "absent")
    if isinstance(cv, str) or isinstance(getattr(estimator, "estimator", None), FrozenEstimator):
        return False
    if cv is None:  # For chains, and for other libraries, this may mean no folds at all.
        ours = [c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("sklearn.")]
        return bool(ours) and not any(name.endswith("Chain") for name in ours)
    if isinstance(cv, Real) and not is_int(cv):
        raise cannot_purge(estimator, f"holds out a random share of the rows (cv={cv})")
    return not is_int(cv) or cv > 1


def _settle_holdouts(estimator: Any) -> None:
    """Rows held out at random cannot be purged. Switch that off, or refuse if it was asked for."""
    settings = estimator.get_params(deep=False)
    if settings.get("oob_score") and "estimator" in settings:
        raise cannot_purge(estimator, "scores its members out of bag (use fastens's bagging)")
    if settings.get("validation_fraction") is None:
        return
    stops = settings.get("early_stopping", settings.get("n_iter_no_change") is not None)
    if isinstance(stops, str):  # "auto"
        estimator.early_stopping = False
    elif stops:
        raise cannot_purge(estimator, "stops early on random rows (switch early stopping off)")


def _check_candidates(search: Any) -> None:
    """A search passes the same arguments to every candidate, so all must need the same."""
    for grid in grids_of(search):
        current = search.estimator.get_params()
        for name, values in grid.items():
            if name.rpartition("__")[2] == "cv":
                raise cannot_purge(search, f"searches over {name!r} (use PurgedSearchCV)")
            if not isinstance(values, list | tuple):
                continue
            options = [current.get(name), *values]
            if all(is_estimator(each) and has_fit_parameter(each, "spans") for each in options):
                continue
            if any(is_estimator(each) and _needs_spans(each) for each in options):
                cause = f"cannot pass them to just some choices of {name!r} (use PurgedSearchCV)"
                raise cannot_purge(search, cause)


def _needs_spans(estimator: Any) -> bool:
    return any(purge_inner_folds(clone(estimator)))


def _keeps_rows(wrapper: Any, name: str, part: Any) -> bool:
    if isinstance(wrapper, Pipeline):
        return any(step is part for _, step in steps_on_given_rows(wrapper))
    if isinstance(wrapper, _STACKS):
        return name == "final_estimator"
    return isinstance(wrapper, _KEEP_ROWS) and not isinstance(wrapper, RFECV)


def _refuse_unreachable(receiver: Receiver) -> None:
    inner = (*receiver.wrappers[1:], receiver.target)
    for wrapper, part in zip(receiver.wrappers, inner, strict=False):
        if any(base.__name__ in _MISROUTE for base in type(wrapper).__mro__):
            raise cannot_purge(wrapper, f"cannot pass them on to {type(part).__name__}")
        if isinstance(wrapper, Pipeline) and not _keeps_rows(wrapper, "steps", part):
            raise cannot_purge(wrapper, f"adds or drops rows before {type(part).__name__}")
