"""What averages and stacks share: parameters, held-out predictions and refits."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from fastens._data.columns import check_columns
from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset
from fastens._data.door import indexable_rows, make_dataset, read_together
from fastens._data.partitions import Partitioned
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens.combining.fold_levels import FoldLevels
from fastens.combining.named_members import finite_columns, fit_each, member_pairs, named_members
from fastens.learners.members import check_learner
from fastens.learners.out_of_fold import average_by_row, fold_predictions
from fastens.learners.predictions import predict_member
from fastens.learners.small_fits import threads_for
from fastens.resampling.inner_folds import inner_fold_plan
from fastens.resampling.splitter import spans_and_groups

Outputs = list[NDArray[np.float64]]  # For each member, rows x the columns of its prediction.


class NamedEnsemble(BaseEstimator, ABC):
    """Learns how to combine its members from their predictions for rows they never saw."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}
    _fits_partitions = True

    estimators: Any
    cv: Any
    n_jobs: int | None
    verbose: int

    @abstractmethod
    def _check_settings(self, members: dict[str, Any]) -> list[str]:
        """Refuse bad settings before any fit; return the method to call on each member."""

    @abstractmethod
    def _fit_combination(self, outputs: Outputs, held_out: Dataset) -> None:
        """Learn from the members' predictions for the rows in `held_out`."""

    def _encode_votes(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Numbers for the labels that a classifier's member predicts."""
        return labels

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None, groups: Any = None
    ) -> Self:
        """Learn the combination from held-out predictions, then fit each member on all rows.

        With ``cv="prefit"`` the members stay as they are, and X and y must be a holdout that
        they never saw.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_rows, n_features)
            Features, which reach the members as they are.
        y : array-like of shape (n_rows,)
            Targets.
        sample_weight : array-like of shape (n_rows,), optional
            Weights for the members, Pipelines included, and for the combination.
        spans : Spans or t1 Series, optional
            When each row's label starts and ends. They purge the folds of `cv` and of any
            nested estimator, and reach every learner that takes them.
        groups : array-like of shape (n_rows,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        members = self._members()
        spans, groups = spans_and_groups(self.cv, spans, groups)
        X, y, sample_weight, spans, groups = read_together(
            X=X, y=y, sample_weight=sample_weight, spans=spans, groups=groups
        )
        data = make_dataset(X, y, sample_weight, spans)
        check_columns(self, data.X, reset=True)
        self._names, self._methods = list(members), self._check_settings(members)
        y, numbers = self._targets(data.y, members)
        data = replace(data, y=y)
        if self._is_prefit():
            self._adopt(members)
            self._fit_combination(self._outputs(data.X), data)
        else:
            self._fit_members(members, data, replace(data, y=numbers), groups)
        return self

    def _members(self) -> dict[str, Any]:
        return named_members(self.estimators, self.get_params(deep=False))

    def _fit_members(
        self, members: dict[str, Any], data: Dataset, numbered: Dataset, groups: Any
    ) -> None:
        """Learn the combination, and fit the members. `numbered` has class numbers for y."""
        self._combine_on_folds(members, data, numbered, groups)
        self._adopt(self._fit_on_all_rows(members, numbered))

    def _combine_on_folds(
        self, members: dict[str, Any], data: Dataset, numbered: Dataset, groups: Any
    ) -> None:
        n_jobs = threads_for(members.values(), data.X, self.n_jobs)
        outputs, tested = self._out_of_fold(members, numbered, groups, n_jobs)
        self._fit_combination(outputs, data if len(tested) == len(data) else data.take(tested))

    def _fit_on_all_rows(self, members: dict[str, Any], numbered: Dataset) -> dict[str, Any]:
        rows, n_jobs = (
            np.arange(len(numbered)),
            threads_for(members.values(), numbered.X, self.n_jobs),
        )
        return fit_each(members, numbered, rows, n_jobs, self.verbose, self._classes)

    @property
    def _classes(self) -> Any:
        """`classes_`, or None for a regressor."""
        return getattr(self, "classes_", None)

    def _targets(
        self, y: NDArray[Any], members: dict[str, Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """y as it is and as numbers. A classifier records its classes."""
        if not is_classifier(self):
            y = regression_targets(y)
            return y, y
        y = shape_targets(y)
        classes, codes = encode_labels(y)
        known = [m.classes_ for m in members.values() if self._is_prefit() and is_classifier(m)]
        if known:  # A holdout may lack classes that the members learned.
            labels = np.concatenate([part.astype(object) for part in (classes, *known)])
            try:
                classes = np.array(sorted(set(labels)), np.result_type(classes, *known))
            except TypeError as error:
                raise TypeError(f"y's labels are not of the members' kind: {error}") from error
        self.classes_ = classes
        return y, codes

    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "prefit"

    def _check_member(self, name: str, member: Any, classifies: bool) -> None:
        try:
            check_learner(member, classifies)
            if self._is_prefit():
                check_is_fitted(member)
        except NotFittedError as error:
            raise NotFittedError(
                f"cv='prefit' needs fitted members, but {name!r} is not. Cloning, as in a "
                "search, resets members unless they are wrapped in FrozenEstimator"
            ) from error
        except TypeError as error:
            raise TypeError(f"the member {name!r} is unsuitable: {error}") from None

    def _adopt(self, fitted: dict[str, Any]) -> None:
        self.estimators_ = list(fitted.values())
        self.named_estimators_ = Bunch(**(dict(member_pairs(self.estimators)) | fitted))

    def _out_of_fold(
        self, members: dict[str, Any], data: Dataset, groups: Any, n_jobs: int | None
    ) -> tuple[Outputs, NDArray[np.intp]]:
        """The members' mean predictions for the rows that any fold tests, and those rows."""
        classes = self._classes
        plan = inner_fold_plan(self.cv, data, is_classifier(self), groups)
        by_member = fold_predictions(
            list(members.values()),
            self._methods,
            data,
            plan,
            classes=classes,
            numbered=True,
            n_jobs=n_jobs,
            verbose=self.verbose,
        )
        tests = [np.asarray(plan[fold].held_out) for fold in range(len(plan))]
        tested = np.flatnonzero(np.bincount(np.concatenate(tests)))
        levels = FoldLevels(plan, data, None if classes is None else len(classes))
        outputs = []
        for (name, member), method, folds in zip(
            members.items(), self._methods, by_member, strict=True
        ):
            columns = [
                self._columns(name, member, method, output, rows)
                for output, rows in zip(folds, tests, strict=True)
            ]
            columns = levels.removed_from(columns, method)
            outputs.append(average_by_row(columns, plan, len(data))[tested])
        return outputs, tested

    def _checked_features(self, X: Any) -> Any:
        check_is_fitted(self)
        X = indexable_rows(X)
        if not X.shape[0]:
            raise ValueError("X has 0 samples; at least one is required")
        # Members judge anything else, such as one column of text.
        if len(X.shape) == 2:
            check_columns(self, X, reset=False)
        return X

    def _outputs(self, X: Any) -> Outputs:
        outputs = []
        for name, member, method in zip(self._names, self.estimators_, self._methods, strict=True):
            predict = partial(predict_member, member, method=method, classes=self._classes)
            output = computed(X.map(predict).joined()) if isinstance(X, Partitioned) else predict(X)
            outputs.append(self._columns(name, member, method, output))
        return outputs

    def _columns(
        self, name: str, member: Any, method: str, output: NDArray[Any], rows: Any = None
    ) -> NDArray[np.float64]:
        votes = method == "predict" and is_classifier(member)
        return finite_columns(name, self._encode_votes(output) if votes else output, rows)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each member by name and its own as `name__param`."""
        params: dict[str, Any] = super().get_params(deep)
        for name, member in member_pairs(self.estimators) if deep else []:
            params[name] = member
            if hasattr(member, "get_params") and not isinstance(member, type):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces it, or removes it if set to "drop"."""
        self.estimators = params.pop("estimators", self.estimators)
        pairs = member_pairs(self.estimators)
        if any(name in params for name, _ in pairs):
            self.estimators = [(name, params.pop(name, member)) for name, member in pairs]
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [
            get_tags(member).input_tags
            for _, member in member_pairs(self.estimators)
            if isinstance(member, BaseEstimator)
        ]
        tags.input_tags.allow_nan = all(member.allow_nan for member in inputs)
        tags.input_tags.sparse = all(member.sparse for member in inputs)
        return tags
