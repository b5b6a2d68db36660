"""The fit that bagging and forests share: plan the bags, run them, score out of bag."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.scalars import check_bool, check_choice, check_int
from fastens._checks.seeds import child_seed, root_seed
from fastens._data.dask_collections import first_row
from fastens._data.dataset import Dataset
from fastens._data.door import indexable_rows, make_dataset
from fastens._data.partitions import Partitioned
from fastens._engine.compiling import expect_kernels
from fastens._engine.fitting import atomic_fit
from fastens._engine.runner import run
from fastens._engine.sharing import shared_bags
from fastens.bagging.out_of_bag import block_means, out_of_bag_score, rows_to_score, unseen_means
from fastens.bagging.sizes import BagChoice, BagSearch, check_some_tree_can_split
from fastens.learners.learner import Ballot, Committee, Learner
from fastens.learners.small_fits import threads_for
from fastens.learners.tree_learner import TreeLearner
from fastens.resampling.bags import BagPlan, Balance, bag_size
from fastens.resampling.pilot_blocks import ALL_ROWS, HELD_OUT, PilotBlocks, Settled, is_auto
from fastens.resampling.rotation import Rotation
from fastens.spans import Spans
from fastens.spans.spans import check_embargo

_OUT_OF_BAG_ATTRIBUTES = "score_", "coverage_", "blocks_", "decision_function_", "prediction_"


class BaseBagging(BaseEstimator, ABC):
    """Subclasses choose the learner; a mixin of `bagging_tasks` says what y means."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}
    _fits_partitions = True
    _refuses_constant_trees = True  # The drop-in classes allow them, as their originals do.

    n_estimators: int
    sampler: str
    embargo: Any
    max_samples: Any
    bootstrap: bool
    oob_score: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    estimator_: Any
    n_outputs_: int

    @abstractmethod
    def _make_learner(self, ballot: Ballot) -> Learner:
        """Set `estimator_` and return the learner that fits copies of it."""

    @abstractmethod
    def _encode_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], Ballot]:
        """Record the classes or outputs; return y as members see it."""

    @abstractmethod
    def _record_out_of_bag(self, means: NDArray[np.float64]) -> None: ...

    @abstractmethod
    def _score_ballots(self, y: NDArray[Any], means: NDArray[np.float64]) -> float: ...

    def _weigh_classes(self, data: Dataset) -> tuple[NDArray[np.float64] | None, Balance | None]:
        """The rows' weights with any fixed class weights, and any balancing. y is encoded."""
        return data.weights, None

    def _feature_sampling(self) -> dict[str, Any]:
        """`BagPlan`'s arguments for columns drawn once a member."""
        return {}

    def _settings_left_alone(self) -> set[str]:
        """The trees' settings that `max_samples="auto"` may adapt."""
        return set()

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Self:
        """Fit the members, each on its own bag of rows.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_rows, n_features)
            Features.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_rows,), optional
            Draw probabilities under the uniform bootstrap, and fit weights otherwise.
            Their scale has no effect, and rows of weight zero are never drawn.
        spans : Spans or t1 Series, optional
            When each row's label starts and ends. With them, `max_samples="auto"` sizes the bags
            on held-out blocks of time.

        Returns
        -------
        self
        """
        n_members = check_int("n_estimators", self.n_estimators, 1, MAX_MEMBERS)
        warm = check_bool("warm_start", self.warm_start) and hasattr(self, "estimators_")
        members, plans = (self.estimators_, self._plans) if warm else ([], [])
        features = self._member_features() if warm else []
        if n_members < len(members):
            raise ValueError(
                f"n_estimators={n_members} must be larger or equal to the {len(members)} members "
                "already fitted when warm_start=True"
            )
        given = make_dataset(X, y, sample_weight, spans)
        data, learner, ballot = self._prepare(given, warm)
        self._check_scoring(data, warm)
        if not warm:
            self._seed = root_seed(self.random_state)
        weights, balance = self._weigh_classes(data)
        first = plans[-1].members.stop if plans else len(members)  # Past any that were pruned.
        numbers = range(first, first + n_members - len(members))
        plan = self._plan(numbers, data, weights, balance, learner)
        if not plan and not self.oob_score:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        expect_kernels(plan.kernels())
        prepared = learner.prepare(replace(data, weights=weights), self.n_jobs)
        unweighted = replace(prepared, weights=None)  # Each draw carries its own weights.
        choice = self._choose(learner, ballot, data, unweighted, plan)
        learner, plan = choice.applied_to(learner), replace(plan, bag_size=choice.size)
        n_jobs = threads_for([self.estimator_], given.X, self.n_jobs, plan.bag_size)
        fitted = run(learner, unweighted, shared_bags(plan), n_jobs=n_jobs, verbose=self.verbose)
        if self._refuses_constant_trees:
            check_some_tree_can_split(learner, fitted, plan, data.spans is not None)

        self._record_choice(choice, learner)
        self.estimators_: list[Any] = [*members, *fitted]
        # Copies drop the samplers' tables, which are training state.
        self._plans: list[BagPlan] = [*plans, copy.copy(plan)]
        self._learner = learner
        self._features = [*features, *map(plan.features, range(len(plan)))]
        self._committee = learner.committee(self.estimators_, self._features)
        for name in _OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(f"oob_{name}", None)
        if self.oob_score:
            self._score_out_of_bag([*plans, plan], rows_to_score(data, prepared), given.y)
        return self

    def _prepare(self, given: Dataset, warm: bool) -> tuple[Dataset, Learner, Ballot]:
        earlier = self._target_layout() if warm else None
        y, ballot = self._encode_targets(given.y)
        if warm and earlier != self._target_layout():
            raise ValueError(
                f"warm_start needs the classes and outputs of the first fit, {earlier}, "
                f"but y has {self._target_layout()}"
            )
        learner = self._make_learner(ballot)
        lazy = isinstance(given.X, Partitioned) and not learner.checks_partitions
        X = first_row(given.X) if lazy else given.X
        if warm:
            self._learner.check_features(self, X, reset=False)
        checked = learner.check_features(self, X, reset=True)
        if lazy:
            columns = clone(self)  # Carries the columns to the workers, without any members.
            learner.check_features(columns, X, reset=True)
            checked = given.X.map(partial(learner.check_features, columns, reset=False))
        return replace(given, X=checked, y=y), learner, ballot

    def _choose(
        self, learner: Learner, ballot: Ballot, data: Dataset, prepared: Dataset, plan: BagPlan
    ) -> BagChoice:
        """The size of the bags, and what else follows from it. The plan has the user's size."""
        if isinstance(self.max_samples, Settled):
            size = min(self.max_samples.size, plan.bag_size)
            return BagChoice(size, HELD_OUT, {}, self.max_samples.shrinkage)
        if not is_auto(self.max_samples):
            return BagChoice(plan.bag_size)
        if data.spans is None:
            return BagChoice(plan.bag_size, ALL_ROWS)
        blocks = PilotBlocks(data.spans, plan.weights, self.embargo, ballot.width)
        n_jobs = threads_for([self.estimator_], data.X, self.n_jobs, blocks.first_bag_size)
        pilots = replace(plan, seed=child_seed(self._seed, 2))
        free = self._settings_left_alone()
        return BagSearch(learner, prepared, data.y, ballot, pilots, blocks, free, n_jobs).choose()

    def _record_choice(self, choice: BagChoice, learner: Learner) -> None:
        self.max_samples_, self.bag_rule_ = choice.size, choice.rule
        self.shrinkage_ = choice.shrinkage
        if choice.settings:
            self.estimator_.set_params(**choice.settings)
        if isinstance(learner, TreeLearner):
            self.min_samples_leaf_ = learner.rules.min_leaf

    def _target_layout(self) -> Any:
        classes = getattr(self, "classes_", None)
        if classes is None:
            return self.n_outputs_
        return [c.tolist() for c in classes] if isinstance(classes, list) else classes.tolist()

    def _check_scoring(self, data: Dataset, warm: bool) -> None:
        """Earlier members' bags are positions, so they can only score the same rows again."""
        if not callable(self.oob_score):
            check_bool("oob_score", self.oob_score)
        bars = None if data.spans is None else (data.spans.first, data.spans.last)
        rows = joblib.hash((data.y, bars), "sha1")
        if warm and (self._rows_digest != rows or self._edited()):
            rows = "mixed"
        if warm and self.oob_score and rows == "mixed":
            raise ValueError(
                "oob_score with warm_start needs the y and spans of the earlier fits, and their "
                "members as they were fitted"
            )
        self._rows_digest: str = rows

    def _plan(
        self,
        members: range,
        data: Dataset,
        weights: NDArray[np.float64] | None,
        balance: Balance | None,
        learner: Learner,
    ) -> BagPlan:
        bootstrap = check_bool("bootstrap", self.bootstrap)
        to_choose = is_auto(self.max_samples) or isinstance(self.max_samples, Settled)
        wanted = None if to_choose else self.max_samples
        size = bag_size(wanted, len(data), weights, data.spans, bootstrap)
        check_embargo(self.embargo)
        rotation = None
        if self.oob_score and data.spans is not None:
            rotation = Rotation(data.spans, self.embargo, child_seed(self._seed, 1))
        elif self.oob_score and not bootstrap and size == len(data):
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True, max_samples leaves rows "
                "out, or spans are given"
            )
        elif self.oob_score and self.embargo:
            raise ValueError("embargo needs spans; pass them to fit")
        return BagPlan(
            members,
            child_seed(self._seed, 0),
            len(data),
            size,
            bootstrap,
            weights=None if weights is None else weights.copy(),
            spans=self._sequential_spans(data.spans),
            rotation=rotation,
            balance=balance,
            weighted_fit=learner.takes_weights,
            scored=bool(self.oob_score),
            **self._feature_sampling(),
        )

    def _sequential_spans(self, spans: Spans | None) -> Spans | None:
        """The spans as bar numbers alone, or None if draws are uniform."""
        sampler = check_choice("sampler", self.sampler, ("auto", "sequential", "uniform"))
        if sampler == "sequential" and spans is None:
            raise ValueError("sampler='sequential' needs spans; pass them to fit")
        if sampler == "sequential" and not self.bootstrap:
            raise ValueError("sampler='sequential' draws with replacement; set bootstrap=True")
        if spans is None or sampler == "uniform" or not self.bootstrap:
            return None
        return Spans(spans.first, spans.last)

    def _score_out_of_bag(self, plans: list[BagPlan], data: Dataset, y: NDArray[Any]) -> None:
        rotation = plans[-1].rotation
        if rotation is None:
            means = unseen_means(self._committee, plans, data, self.n_jobs)
        else:
            width = int(np.sum(getattr(self, "n_classes_", self.n_outputs_)))
            means = block_means(self._committee_of, plans, data, width, self.n_jobs)
        covered = ~np.isnan(means[:, 0])
        self._record_out_of_bag(means)
        self.oob_coverage_ = float(covered.mean())
        if rotation is not None:
            self.oob_blocks_ = rotation.block_of_row.astype(np.intp)
        y = y.ravel() if self.n_outputs_ == 1 else y
        self.oob_score_ = out_of_bag_score(
            lambda rows: self._score_ballots(y[rows], means[rows]),
            covered,
            plans[-1],
            by_block=callable(self.oob_score),
            labels=data.y if hasattr(self, "classes_") else None,
        )

    def _committee_of(self, positions: list[int]) -> Committee:
        members = [self.estimators_[position] for position in positions]
        return self._learner.committee(members, [self._features[p] for p in positions])

    def _edited(self) -> bool:
        """Whether the user has pruned, extended or reordered `estimators_`."""
        return self._committee.members != self.estimators_

    def _member_features(self) -> list[NDArray[np.intp] | None]:
        """The columns of each of `estimators_` as it stands now; None is all."""
        drawn = dict(zip(map(id, self._committee.members), self._features, strict=True))
        return [drawn.get(id(member)) for member in self.estimators_]

    def _current_committee(self) -> Committee:
        if not self._edited():
            return self._committee
        return self._learner.committee(self.estimators_, self._member_features())

    def _checked_rows(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():  # The full check costs a quarter of a one-row call.
            check_is_fitted(self)
        return self._learner.check_features(self, indexable_rows(X), reset=False)

    def _mean_ballot(self, X: Any) -> NDArray[np.float64]:
        X = self._checked_rows(X)
        return self._current_committee().mean(X, self.n_jobs)

    def member_predictions(
        self, X: Any, members: Iterable[int] | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """What each member adds to the ensemble's mean, one member at a time.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features)
            All the features; each member gets its own.
        members : iterable of int, optional
            Positions in `estimators_`; all by default.

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes) or (n_rows, n_outputs)
            Probabilities or votes in the order of `classes_`, or a regressor's predictions.
        """
        X, features = self._checked_rows(X), self._member_features()
        chosen = range(len(self)) if members is None else members
        return (self._learner.committee([self[i]], [features[i]]).mean(X, 1) for i in chosen)

    def out_of_bag_folds(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """The folds behind a leak-free `oob_score_`, in a form that any `cv=` takes.

        Returns
        -------
        list of (train, test) positions
            The rows that some members could draw, and the blocks that they held out together.
        """
        check_is_fitted(self)
        rotation = self._plans[-1].rotation if self._plans else None
        if rotation is None:
            raise ValueError("out_of_bag_folds needs a fit with oob_score=True and spans")
        return rotation.folds()[: len(self)]

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """Each member's drawn rows, sorted, with repeats. A loaded model does not have them."""
        check_is_fitted(self)
        if not self._plans or self._plans[0].members.start:
            raise AttributeError("a loaded model has no estimators_samples_; bags are not saved")
        plans = map(copy.copy, self._plans)
        return [plan[index].repeated_rows() for plan in plans for index in range(len(plan))]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
