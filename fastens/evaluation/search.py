"""A search over parameters on purged folds, which also says whether its winner is real."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.scalars import check_bool, check_int, is_int
from fastens._checks.seeds import root_seed
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.runner import run
from fastens._engine.saving import Saveable
from fastens.evaluation.folds import data_and_folds, scored_folds
from fastens.evaluation.scoring import deciding_metric, make_scorers
from fastens.evaluation.search_results import SearchResults, parameter_columns
from fastens.evaluation.search_trials import Contest, blocks_of_tested_rows
from fastens.evaluation.seeding import with_seeds
from fastens.learners.any_learner import AnyLearner
from fastens.resampling.plan import Draw


def _best_has(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


class PurgedSearchCV(Saveable, MetaEstimatorMixin, BaseEstimator):
    """Grid or random search for any estimator, on folds that are purged by the spans.

    The spans are given once, to `fit`. They purge the folds and reach every inner fit that takes
    them. Each score is the one that a separate fit on that fold gives, though fastens's tree
    ensembles share their bins, bags and trees between candidates.

    Parameters
    ----------
    estimator : estimator
        Each candidate is a copy of it with some parameters set.
    params : dict or list of dicts
        From each parameter's name to a list of values or, with `n_iter`, a SciPy distribution.
    n_iter : int, optional
        Draw this many candidates at random. By default every combination is tried.
    cv : int, splitter or iterable of (train, test) positions, default=5
        A number means `PurgedKFold` with spans, and scikit-learn's default folds without.
    scoring : str, callable, list or dict, optional
        As in `cross_validate`, "rank_ic" included. The default is the estimator's `score`.
    refit : bool, str or callable, default=True
        Fit the best candidate on all the rows. With several metrics, the name of the one that
        decides; otherwise the first does. A function is given `cv_results_` and returns the
        number of the candidate to refit, such as the simplest of those that are tied.
    weighted_scores : bool, default=True
        False keeps `sample_weight` for the fits alone.
    return_train_score : bool, default=False
        Add the scores on the training rows to `cv_results_`.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, RandomState or Generator, optional
        Seeds the random candidates, and the estimator if it has no seed. All candidates get the
        same one, so that luck separates them as little as it can.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        As in scikit-learn's searches, with further columns: `difference` (how far the mean score
        falls short of the best), its `std_error` and `p_value`, `tied`, and `error` (why the
        candidate failed, or ""). A failed candidate's scores are NaN, and it ranks last.
    tied_ : ndarray of bool of shape (n_candidates,)
        Whether the data cannot tell the candidate from the best, at the 5% level and allowing
        for the number tried. Standard errors come from blocks of time several labels long.
    best_params_ : dict
        The winner's parameters.
    best_score_ : float
        Its mean score. It was picked for that score, so expect less on new data.
    best_index_ : int
        Its position in `cv_results_`.
    best_estimator_ : estimator
        The winner, fitted on all the rows. `predict` and the other methods call it.
    baseline_score_ : float
        The mean score of the training rows' class frequencies or mean, on the same folds.
    beats_baseline_ : bool
        Whether the winner is better than that at the 5% level, allowing for the number tried.
    metric_ : str
        What the deciding scores measure.
    n_splits_ : int
        The number of folds.
    n_outputs_ : int
        The number of columns of y.
    refit_time_ : float
        Seconds taken by the last fit.

    See Also
    --------
    fastens.plots.plot_search

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from fastens import Spans
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> search = PurgedSearchCV(Ridge(), {"alpha": [0.1, 1.0, 1e4]})
    >>> search = search.fit(X[:, :1], X.sum(axis=1), spans=Spans(range(500), range(5, 505)))
    >>> search.tied_, search.beats_baseline_
    (array([ True,  True, False]), True)
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}
    _fits_partitions = True

    def __init__(
        self,
        estimator: Any,
        params: Any,
        *,
        n_iter: int | None = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        weighted_scores: bool = True,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.params = params
        self.n_iter = n_iter
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.weighted_scores = weighted_scores
        self.return_train_score = return_train_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None, groups: Any = None
    ) -> Self:
        """Score every candidate on every fold, and refit the best.

        Parameters
        ----------
        X : array-like, DataFrame or Dask collection of shape (n_rows, n_features)
            Features.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_rows,), optional
            Weights for fitting and, unless `weighted_scores` is False, for scoring.
        spans : Spans or t1 Series, optional
            When each row's label starts and ends.
        groups : array-like of shape (n_rows,), optional
            For a splitter that takes groups.

        Returns
        -------
        self
        """
        seed = root_seed(self.random_state)
        weighted = check_bool("weighted_scores", self.weighted_scores)
        on_train = check_bool("return_train_score", self.return_train_score)
        settings = self._settings(seed)
        candidates = [
            with_seeds(clone(self.estimator).set_params(**clone(one, safe=False)), seed)
            for one in settings
        ]
        data, folds = data_and_folds(candidates[0], X, y, self.cv, spans, sample_weight, groups)
        folds = scored_folds(folds, data.weights if weighted else None)
        check_int(
            "the number of candidates times folds", len(settings) * len(folds), 1, MAX_MEMBERS
        )
        scorers = make_scorers(candidates[0], self.scoring, data)
        decider = self._decider(list(scorers))
        blocks = blocks_of_tested_rows(data, folds, groups)
        contest = Contest(candidates, settings, scorers, decider, blocks, weighted, on_train)
        results = SearchResults.of(*contest.run(data, folds, self.n_jobs, self.verbose), contest)

        self._columns: dict[str, Any] = results.columns() | {"params": settings}
        self.tied_ = self._columns["tied"]
        self.metric_, self.n_splits_ = scorers[decider].name, len(folds)
        self.best_index_ = self._chosen(results.best)
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(self._columns[f"mean_test_{decider}"][self.best_index_])
        self.baseline_score_ = results.baseline.value
        self.beats_baseline_ = results.beats_baseline(self.best_index_)
        self.n_outputs_ = data.y.size // len(data.y)
        if self.refit is not False:
            self._refit(candidates[self.best_index_], data)
        return self

    def _settings(self, seed: int) -> list[dict[str, Any]]:
        """Each candidate's parameters, in the order of scikit-learn's searches."""
        if self.n_iter is not None:
            n_iter = check_int("n_iter", self.n_iter, 1, MAX_MEMBERS)
            state = self.random_state if is_int(self.random_state) else seed
            return list(ParameterSampler(self.params, n_iter, random_state=state % 2**32))
        try:
            grid = ParameterGrid(self.params)
        except TypeError as error:
            raise TypeError(f"params must list values, unless n_iter is given: {error}") from error
        count = sum(math.prod(map(len, part.values())) for part in grid.param_grid)
        check_int("the number of candidates in params", count, 1, MAX_MEMBERS)
        return list(grid)

    def _decider(self, names: list[str]) -> str:
        if callable(self.refit) or (names == ["score"] and self.refit == self.scoring):
            return names[0]
        name = deciding_metric(names, self.refit)
        if name is None:
            raise ValueError(
                f"refit must be True, False, a function or a name in scoring; got {self.refit!r}"
            )
        return name

    def _chosen(self, best: int) -> int:
        if not callable(self.refit):
            return best
        last = len(self.tied_) - 1
        return check_int("the result of refit", self.refit(self.cv_results_), 0, last)

    def _refit(self, winner: Any, data: Dataset) -> None:
        started, everything = time.perf_counter(), Draw(np.arange(len(data)))
        [self.best_estimator_] = run(
            AnyLearner(winner), data, [everything], n_jobs=self.n_jobs, unit="refit"
        )
        self.refit_time_ = time.perf_counter() - started

    @property
    def cv_results_(self) -> dict[str, Any]:
        """One column for each figure and parameter, ready for `pandas.DataFrame`."""
        check_is_fitted(self)
        return parameter_columns(self._columns["params"]) | self._columns

    @property
    def classes_(self) -> NDArray[Any]:
        """The winner's classes."""
        return self._best("classes_")

    @property
    def n_features_in_(self) -> int:
        """The number of features that the winner was fitted on."""
        return int(self._best("n_features_in_"))

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """Their names, if X had some."""
        return self._best("feature_names_in_")

    @available_if(_best_has("predict"))
    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The winner's predictions."""
        return self._best("predict")(X)

    @available_if(_best_has("predict_proba"))
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The winner's probabilities, in the order of `classes_`."""
        return self._best("predict_proba")(X)

    @available_if(_best_has("predict_log_proba"))
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return self._best("predict_log_proba")(X)

    @available_if(_best_has("decision_function"))
    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """The winner's decision function."""
        return self._best("decision_function")(X)

    @available_if(_best_has("predict_quantiles"))
    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """The winner's quantiles, rows x quantiles."""
        return self._best("predict_quantiles")(X, quantiles)

    @available_if(_best_has("transform"))
    def transform(self, X: Any) -> Any:
        """X as the winner transforms it."""
        return self._best("transform")(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> float:
        """The winner's score by the deciding metric.

        Parameters
        ----------
        X, y : array-like
            Features and targets.
        sample_weight : array-like of shape (n_rows,), optional
            Weights for scoring, unless `weighted_scores` is False.
        spans : Spans or t1 Series, optional
            They give ``scoring="rank_ic"`` its dates, where X has no dated index.

        Returns
        -------
        float
        """
        self._best("fit")  # Raises unless it was refitted.
        data = make_dataset(X, y, sample_weight if self.weighted_scores else None, spans)
        scorers = make_scorers(self.best_estimator_, self.scoring, data)
        scorer, winner = scorers[self._decider(list(scorers))], self.best_estimator_
        return run(lambda data, _: scorer.score(winner, data), data, [None], unit="score")[0]

    def _best(self, name: str) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError(f"{name} needs a search that was fitted with refit=True")
        return getattr(self.best_estimator_, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tied_")

    def __sklearn_tags__(self) -> Tags:
        tags = copy.deepcopy(get_tags(self.estimator))
        tags.target_tags.required, tags.requires_fit = True, True
        tags.array_api_support = False
        return tags
