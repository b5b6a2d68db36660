"""Stacking: a learner fitted on its members' held-out predictions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    OneToOneFeatureMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastens._checks.scalars import check_bool, check_choice
from fastens._data.dask_collections import computed, first_row
from fastens._data.dataset import Dataset
from fastens._data.frames import is_frame, non_numeric_columns, with_leading_columns
from fastens._data.partitions import Partitioned
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.runner import run
from fastens._engine.scored import Classifier, Regressor
from fastens.combining.named_ensemble import NamedEnsemble, Outputs
from fastens.combining.named_members import fit_each
from fastens.combining.top_learner import default_top_learner, fit_default_top_learner
from fastens.learners.member_inputs import may_read_labels
from fastens.learners.members import check_learner
from fastens.learners.predictions import predict_member

_METHODS = "predict_proba", "decision_function", "predict"


def _top_input(
    predictions: NDArray[np.float64], X: Any, names: list[str] | None, passthrough: bool
) -> Any:
    """The members' predictions, then X's columns with `passthrough`.

    If the predictions have `names` and X is a frame, so is the result, with X's index and types.
    """
    if isinstance(X, Partitioned) and passthrough:
        import dask

        join = dask.delayed(partial(_top_input, names=names, passthrough=True), pure=False)
        parts = list(map(join, np.split(predictions, np.cumsum(X.lengths)[:-1]), X.parts))
        width = predictions.shape[1] + X.n_columns
        return Partitioned(parts, X.lengths, width, 8 * width)
    if names is not None and is_frame(X):
        return with_leading_columns(dict(zip(names, predictions.T, strict=True)), X, passthrough)
    if not passthrough:
        return predictions
    if sparse.issparse(X):
        return sparse.hstack([predictions, X], format="csr")
    if is_frame(X):
        X = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")
    return np.column_stack([predictions, X])


class _Stacking(TransformerMixin, NamedEnsemble):
    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        cv: Any = 5,
        *,
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _top_learner(self) -> Any:
        if self.final_estimator is not None:
            return self.final_estimator
        return default_top_learner(isinstance(self, Classifier))

    def _check_settings(self, members: dict[str, Any]) -> list[str]:
        self._passes_features = check_bool("passthrough", self.passthrough)
        try:
            check_learner(self._top_learner(), is_classifier(self))
        except TypeError as error:
            raise TypeError(f"final_{error}") from None
        self.stack_method_ = [self._method_of(name, member) for name, member in members.items()]
        return self.stack_method_

    def _method_of(self, name: str, member: Any) -> str:
        self._check_member(name, member, classifies=False)
        return "predict"

    def _fit_combination(self, outputs: Outputs, held_out: Dataset) -> None:
        self._widths = [columns.shape[1] for columns in self._informative(outputs)]
        top, X = self._top_learner(), held_out.X
        self._top_takes_frames = self._passes_text(X) or may_read_labels(top)
        stacked = replace(held_out, X=self._stacked(outputs, X, self._top_takes_frames))
        n_predictions, rows = sum(self._widths), np.arange(len(stacked))

        def fit_default(data: Dataset, _: None) -> Any:
            return fit_default_top_learner(data, is_classifier(top), n_predictions)

        if self.final_estimator is None:
            (self.final_estimator_,) = run(fit_default, stacked, [None], unit="fit")
        else:
            self.final_estimator_ = fit_each({"top": top}, stacked, rows, self.n_jobs)["top"]

    def _informative(self, outputs: Outputs) -> Outputs:
        """One of two probabilities says as much as both."""
        return [
            output[:, 1:] if method == "predict_proba" and output.shape[1] == 2 else output
            for output, method in zip(outputs, self.stack_method_, strict=True)
        ]

    def _passes_text(self, X: Any) -> bool:
        """Whether the top learner gets columns that an array of numbers cannot hold."""
        if not self._passes_features:
            return False
        return bool(non_numeric_columns(first_row(X) if isinstance(X, Partitioned) else X))

    def _stacked(self, outputs: Outputs, X: Any, as_frame: bool) -> Any:
        names = self._prediction_names() if as_frame else None
        return _top_input(np.hstack(self._informative(outputs)), X, names, self._passes_features)

    def _top_features(self, X: Any) -> Any:
        X = self._checked_features(X)
        return self._stacked(self._outputs(X), X, self._top_takes_frames)

    def _prediction_names(self) -> list[str]:
        prefix = type(self).__name__.lower()
        return [
            f"{prefix}_{name}{column if width > 1 else ''}"
            for name, width in zip(self._names, self._widths, strict=True)
            for column in range(width)
        ]

    def transform(self, X: Any) -> Any:
        """What the top learner sees: the members' predictions, then X if `passthrough`."""
        X = self._checked_features(X)
        features = self._stacked(self._outputs(X), X, as_frame=self._passes_text(X))
        return computed(features.joined()) if isinstance(features, Partitioned) else features

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The top learner's prediction from the members' predictions."""
        features = self._top_features(X)
        return predict_member(self.final_estimator_, features)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`, as scikit-learn forms them."""
        check_is_fitted(self)
        names = self._prediction_names()
        if self._passes_features or input_features is not None:
            passed = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            names += list(passed) if self._passes_features else []
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.passthrough is True and isinstance(top := self._top_learner(), BaseEstimator):
            tags.input_tags.allow_nan &= get_tags(top).input_tags.allow_nan
            tags.input_tags.sparse &= get_tags(top).input_tags.sparse
        return tags


class StackingRegressor(Regressor, _Stacking):
    """A regressor fitted on the held-out predictions of other regressors.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. `set_params` reaches them by name, and "drop" removes one.
    final_estimator : estimator, optional
        The top learner. It gets the weights and spans of its rows. The default is a `Ridge`
        whose penalty depends on no units; without `passthrough` its coefficients are not negative.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the predictions; an integer means purged folds when `fit` gets
        spans. The top learner is fitted on the rows that some fold tests, so rolling splitters
        work. With "prefit", the members are already fitted and `fit` takes a holdout that
        they never saw.
    passthrough : bool, default=False
        Give the top learner X as well.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        The members, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    final_estimator_ : estimator
        The fitted top learner.
    stack_method_ : list of str
        The method called on each member.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> from fastens import Spans
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> stack = StackingRegressor([("line", Ridge()), ("mean", DummyRegressor())])
    >>> stack = stack.fit(X, 2 * X[:, 0], spans=Spans.from_horizon(range(500), 5))
    >>> stack.final_estimator_.coef_.round(1)
    array([1., 0.])
    """


def _top_learner_has(method: str) -> Callable[[Any], bool]:
    return lambda stack: hasattr(getattr(stack, "final_estimator_", stack._top_learner()), method)


class StackingClassifier(Classifier, _Stacking):
    """A classifier fitted on the held-out predictions of other models.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. `set_params` reaches them by name, and "drop" removes one. A regressor is
        fitted on the classes' positions in `classes_`.
    final_estimator : estimator, optional
        The top learner, `LogisticRegression` by default.
    cv : int, splitter, iterable of (train, test) or "prefit", default=5
        The folds that give the predictions, purged when `fit` gets spans. With "prefit", the
        members are already fitted and `fit` takes a holdout that they never saw.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        What to call on the members; "auto" takes the first of those three that each has.
    passthrough : bool, default=False
        Give the top learner X as well.
    n_jobs : int, optional
        Threads for the fits; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
        The classes of y, and any others that prefit members know.
    estimators_, named_estimators_, final_estimator_, stack_method_
        As for `StackingRegressor`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> stack = StackingClassifier([("line", LogisticRegression()), ("bayes", GaussianNB())])
    >>> stack.fit(X, np.where(X[:, 0] > 0, "up", "down")).predict([[-1], [1]]).tolist()
    ['down', 'up']
    """

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        cv: Any = 5,
        *,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimators, final_estimator, cv, passthrough=passthrough, n_jobs=n_jobs, verbose=verbose
        )
        self.stack_method = stack_method

    @available_if(_top_learner_has("predict_proba"))
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The top learner's probabilities, in the order of `classes_`."""
        features = self._top_features(X)
        return predict_member(self.final_estimator_, features, "predict_proba", self.classes_)

    @available_if(_top_learner_has("decision_function"))
    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """The top learner's decision function."""
        features = self._top_features(X)
        return predict_member(self.final_estimator_, features, "decision_function", self.classes_)

    def _method_of(self, name: str, member: Any) -> str:
        regresses = isinstance(member, BaseEstimator) and not is_classifier(member)
        self._check_member(name, member, classifies=not regresses)
        wanted = check_choice("stack_method", self.stack_method, ("auto", *_METHODS))
        for method in _METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise ValueError(f"stack_method is {wanted!r}, but the member {name!r} has no such method")

    def _encode_votes(self, labels: NDArray[Any]) -> NDArray[Any]:
        return np.searchsorted(self.classes_, labels)
