"""Bagging over any learner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.scalars import check_bool
from fastens.bagging.base import BaseBagging
from fastens.bagging.tasks import BaggedClassification, BaggedRegression
from fastens.learners.any_learner import AnyLearner
from fastens.learners.class_settings import may_name_a_class
from fastens.learners.learner import Ballot, Learner
from fastens.learners.members import check_learner, inherit_input_tags
from fastens.learners.tree_learner import TreeLearner
from fastens.resampling.bags import share_of
from fastens.tree import DecisionTreeClassifier, DecisionTreeRegressor


class _Bagging(MetaEstimatorMixin, BaseBagging):
    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = "auto",
        max_features: int | float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.sampler = sampler
        self.embargo = embargo
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _base_estimator(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        classifies = isinstance(self, BaggedClassification)
        return DecisionTreeClassifier() if classifies else DecisionTreeRegressor()

    def _make_learner(self, ballot: Ballot) -> Learner:
        estimator = self._base_estimator()
        classifies = ballot.n_classes is not None
        check_learner(estimator, classifies)
        self.estimator_ = clone(estimator)
        if TreeLearner.suits(estimator):
            return TreeLearner(estimator, ballot)
        by_label = classifies and self.n_outputs_ == 1 and may_name_a_class(estimator)
        return AnyLearner(estimator, ballot, self.classes_ if by_label else None)

    def _settings_left_alone(self) -> set[str]:
        return {"min_samples_leaf"} if self.estimator is None else set()

    def _feature_sampling(self) -> dict[str, Any]:
        n_features = self.n_features_in_
        return {
            "n_features": n_features,
            "n_member_features": share_of("max_features", self.max_features, n_features),
            "bootstrap_features": check_bool("bootstrap_features", self.bootstrap_features),
        }

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The columns that each member sees."""
        check_is_fitted(self)
        every = np.arange(self.n_features_in_)
        return [every if features is None else features for features in self._member_features()]

    def __sklearn_tags__(self) -> Tags:
        estimator = self._base_estimator()
        tags = inherit_input_tags(super().__sklearn_tags__(), estimator)
        if isinstance(self, BaggedRegression) and isinstance(estimator, BaseEstimator):
            tags.target_tags.multi_output = get_tags(estimator).target_tags.multi_output
        return tags


class BaggingClassifier(BaggedClassification, _Bagging):
    """Copies of one classifier, each fitted on its own bag of rows, that vote.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        The base learner; `DecisionTreeClassifier()` by default. Members see classes as their
        positions in `classes_`, unless a setting may name a class, as a dictionary does.
    n_estimators : int
        Number of members.
    sampler : {"auto", "sequential", "uniform"}
        "auto" is sequential when `fit` gets spans and `bootstrap` is true.
    embargo : int, float or timedelta
        Bars, a fraction of the timeline or a duration kept out of training after each
        held-out block.
    max_samples : "auto", int, float, "uniqueness" or None
        Draws a bag: a count, a fraction of the rows, the labels' mean uniqueness as that
        fraction, or None for as many as there are rows. "auto" is None without spans. With
        spans, pilot members choose the size on held-out blocks of time; fastens's own trees are
        then also shrunk toward the base rate, and the default tree gets larger leaves.
    max_features : int or float
        Columns a member: a count or a fraction.
    bootstrap, bootstrap_features : bool
        Whether rows, and columns, are drawn with replacement.
    voting : {"soft", "hard"}
        Average the members' probabilities, or count their votes. A member without
        probabilities always casts one vote.
    oob_score : bool or callable
        Score rows by the members that did not train on them. With spans, members hold out
        blocks of time and train on no label that overlaps them. A callable
        `metric(y_true, y_pred)` replaces accuracy and is averaged over the blocks.
    warm_start : bool
        Keep the fitted members and add more.
    n_jobs : int, optional
        Threads; all cores by default. Results do not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the bags and the members.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        The fitted members. A bag with a single class gives a constant one.
    classes_ : ndarray
        The sorted labels.
    max_samples_ : int
        The draws in a bag.
    bag_rule_ : {"held-out blocks", "uniqueness", "all rows", "given"}
        Where that number came from. "uniqueness" means too little history to hold out blocks.
    shrinkage_ : float
        The share of their distance from the base rate that the members' predictions kept.
    oob_score_ : float
        Unweighted accuracy over the rows that were held out.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        NaN for a row that was never held out.
    oob_coverage_ : float
        The share of rows that were held out.
    oob_blocks_ : ndarray of shape (n_rows,)
        With spans, each row's block of time.

    References
    ----------
    Breiman (1996), Bagging predictors. López de Prado (2018), Advances in Financial Machine
    Learning, chapters 4 and 6.

    Examples
    --------
    >>> from fastens import BaggingClassifier
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> model = BaggingClassifier(random_state=0).fit(panel.X, panel.y, spans=panel.spans)
    >>> model.bag_rule_, model.max_samples_ < len(panel.X)
    ('held-out blocks', True)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = "auto",
        max_features: int | float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        voting: str = "soft",
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators,
            sampler=sampler,
            embargo=embargo,
            max_samples=max_samples,
            max_features=max_features,
            bootstrap=bootstrap,
            bootstrap_features=bootstrap_features,
            oob_score=oob_score,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.voting = voting


class BaggingRegressor(BaggedRegression, _Bagging):
    """Copies of one regressor, each fitted on its own bag of rows, that are averaged.

    Parameters
    ----------
    estimator : regressor or Pipeline, optional
        The base learner; `DecisionTreeRegressor()` by default.
    n_estimators : int
        Number of members.
    sampler : {"auto", "sequential", "uniform"}
        "auto" is sequential when `fit` gets spans and `bootstrap` is true.
    embargo : int, float or timedelta
        Bars, a fraction of the timeline or a duration kept out of training after each
        held-out block.
    max_samples : "auto", int, float, "uniqueness" or None
        Draws a bag: a count, a fraction of the rows, the labels' mean uniqueness as that
        fraction, or None for as many as there are rows. "auto" is None without spans. With
        spans, pilot members choose the size on held-out blocks of time; fastens's own trees are
        then also shrunk toward the base rate, and the default tree gets larger leaves.
    max_features : int or float
        Columns a member: a count or a fraction.
    bootstrap, bootstrap_features : bool
        Whether rows, and columns, are drawn with replacement.
    oob_score : bool or callable
        Score rows by the members that did not train on them. With spans, members hold out
        blocks of time and train on no label that overlaps them. A callable
        `metric(y_true, y_pred)` replaces R² and is averaged over the blocks.
    warm_start : bool
        Keep the fitted members and add more.
    n_jobs : int, optional
        Threads; all cores by default. Results do not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the bags and the members.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        The fitted members.
    max_samples_ : int
        The draws in a bag.
    bag_rule_ : {"held-out blocks", "uniqueness", "all rows", "given"}
        Where that number came from. "uniqueness" means too little history to hold out blocks.
    shrinkage_ : float
        The share of their distance from the base rate that the members' predictions kept.
    oob_score_ : float
        Unweighted R² over the rows that were held out.
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        NaN for a row that was never held out.
    oob_coverage_ : float
        The share of rows that were held out.
    oob_blocks_ : ndarray of shape (n_rows,)
        With spans, each row's block of time.

    Examples
    --------
    >>> from fastens import BaggingRegressor
    >>> from fastens.datasets import load_ecb_panel
    >>> panel = load_ecb_panel()
    >>> model = BaggingRegressor(random_state=0).fit(panel.X, panel.volatility, spans=panel.spans)
    >>> model.bag_rule_, model.max_samples_ < len(panel.X)
    ('held-out blocks', True)
    """
