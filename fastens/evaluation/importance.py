"""How much a model's held-out score depends on each feature."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.scalars import check_bool, check_int, is_int
from fastens._checks.seeds import child_seed, root_seed
from fastens._data.dataset import Dataset
from fastens._engine.runner import run
from fastens.evaluation.answers import check_panel
from fastens.evaluation.folds import data_and_folds, defined_folds, scored_folds, scored_rows
from fastens.evaluation.scoring import classes_of, one_scorer
from fastens.evaluation.seeding import with_seeds
from fastens.evaluation.shuffles import Groups, draw_orders, score_falls, scores_within_time
from fastens.learners.any_learner import AnyLearner
from fastens.learners.small_fits import threads_for
from fastens.resampling.plan import Draw, Plan


@dataclass(frozen=True, repr=False, eq=False)
class Importances:
    """The fall in held-out score when each feature is shuffled. Print it for a ranking.

    Attributes
    ----------
    metric : str
        What the scores measure.
    feature_names : list
        X's column names, or their positions. Any `feature_groups` come first, in place of theirs.
    importances : ndarray of shape (n_features, n_folds)
        The fall on each fold, averaged over the repeats.
    importances_mean, importances_std : ndarray of shape (n_features,)
        Its mean and standard deviation over the folds.
    std_error : ndarray of shape (n_features,)
        The standard error of that mean.
    scores : ndarray of shape (n_folds,)
        The scores before shuffling.
    within_time : bool
        Whether values were shuffled only among the rows of one date.
    """

    metric: str
    feature_names: list[Any]
    importances: NDArray[np.float64]
    importances_mean: NDArray[np.float64]
    importances_std: NDArray[np.float64]
    std_error: NDArray[np.float64]
    scores: NDArray[np.float64]
    within_time: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """One row a feature, most important first, with `importance` and `std_error`."""
        names = pd.Index(self.feature_names, name="feature", tupleize_cols=False)
        table = pd.DataFrame(
            {"importance": self.importances_mean, "std_error": self.std_error}, names
        )
        return table.sort_values("importance", ascending=False, kind="stable")

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.table.to_html(max_rows=60))


def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    spans: Any = None,
    cv: Any = 5,
    n_repeats: int = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    feature_groups: Any = None,
    within_time: bool = False,
    weighted_scores: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Importances:
    """Fit on each fold, shuffle one feature at a time in its test rows, and see the score fall.

    Parameters
    ----------
    estimator : estimator
        It is cloned for each fold. Weights and spans reach it if it takes them.
    X, y : array-like
        Features and targets.
    spans : Spans or t1 Series, optional
        When each row's label starts and ends.
    cv : int, splitter or iterable of (train, test) positions, default=5
        A number means `PurgedKFold` with spans, and scikit-learn's default folds without.
    n_repeats : int, default=5
        Shuffles of each feature in each fold.
    scoring : str or scorer, optional
        One metric, as in `cross_validate`; by default accuracy or R².
    sample_weight : array-like, optional
        Weights for fitting and scoring.
    groups : array-like, optional
        Passed to the splitter.
    feature_groups : dict of lists, or list of lists, optional
        Features to shuffle together, by name or position, such as those that can stand in for
        each other. A dict names the groups. A feature in no group is shuffled alone.
    within_time : bool, default=False
        Shuffle only among the rows of one date. That is also done, unasked, for a score that
        compares only such rows: "rank_ic", or any scorer that ignores a shift in all of a date's
        predictions.
    weighted_scores : bool, default=True
        False keeps `sample_weight` for the fits alone.
    random_state : int, RandomState or Generator, optional
        Seeds the shuffles, and the estimator if it has no seed.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    Importances
        With `importances_mean`, `std_error` and a ranked `table`. The standard error comes
        from the spread between folds, so it respects overlap when they are blocks of time.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> result = permutation_importance(Ridge(), X, X[:, 2], feature_groups={"noise": [0, 1]})
    >>> result.table.index.tolist()
    [2, 'noise']
    """
    n_repeats = check_int("n_repeats", n_repeats, 1, MAX_MEMBERS)
    weighted, seed = check_bool("weighted_scores", weighted_scores), root_seed(random_state)
    learner = AnyLearner(with_seeds(estimator, seed), allow_one_class=True)
    data, folds = data_and_folds(estimator, X, y, cv, spans, sample_weight, groups)
    names, columns = _feature_groups(data.X, feature_groups)
    classes = classes_of(estimator, data)
    scorer = one_scorer(scoring, data, classes)
    if check_bool("within_time", within_time):
        check_panel(data, "within_time=True")
    folds = scored_folds(folds, data.weights if weighted else None)

    def fit_and_shuffle(data: Dataset, item: tuple[int, Draw]) -> tuple[float, NDArray[Any], bool]:
        number, fold = item
        model, test = learner(data, fold), scored_rows(data, fold.held_out, weighted)
        dated = within_time or scores_within_time(scorer, test, classes)
        orders = draw_orders(test, n_repeats, dated, child_seed(seed, number))
        intact = scorer.score(model, test)
        falls = score_falls(model, scorer, test, intact, columns, orders)
        return intact, falls.mean(axis=1), dated

    n_jobs = threads_for([estimator], data.X, n_jobs)
    results = run(
        fit_and_shuffle, data, _Numbered(folds), n_jobs=n_jobs, verbose=verbose, unit="fold"
    )
    scores, falls, dated = map(np.array, zip(*results, strict=True))
    kept = defined_folds(~np.isnan(scores), scorer.name)
    scores, falls = scores[kept], falls[kept]
    spread = falls.std(axis=0)
    error = spread / np.sqrt(_independent_folds([folds[fold].held_out for fold in kept]) - 1)
    mean = falls.mean(axis=0)
    return Importances(scorer.name, names, falls.T, mean, spread, error, scores, bool(dated.any()))


@dataclass(frozen=True)
class _Numbered:
    folds: Plan[Draw]

    def __len__(self) -> int:
        return len(self.folds)

    def __getitem__(self, index: int) -> tuple[int, Draw]:
        return index, self.folds[index]


def _feature_groups(X: Any, groups: Any) -> tuple[list[Any], Groups]:
    """The name and the columns of each group, and then of each feature that is in none."""
    if len(X.shape) != 2 or not X.shape[1]:
        raise ValueError(f"X must have one column a feature, got shape {X.shape}")
    features = list(getattr(X, "columns", range(X.shape[1])))
    if not isinstance(groups, Mapping | list | tuple | None):
        raise TypeError(f"feature_groups must be a dict or a list of lists, got {groups!r}")
    position_of = {name: position for position, name in enumerate(features)}
    alone = dict(enumerate(features))
    names, columns = [], []
    pairs = groups.items() if isinstance(groups, Mapping) else ((None, one) for one in groups or ())
    for name, group in pairs:
        single = not pd.api.types.is_list_like(group) or (
            isinstance(group, tuple) and group in position_of
        )
        positions = [
            _position(one, position_of, len(features)) for one in ([group] if single else group)
        ]
        if not positions:
            raise ValueError("feature_groups has an empty group")
        for position in positions:
            if position not in alone:
                raise ValueError(f"feature_groups has the feature {features[position]!r} twice")
            del alone[position]
        joined = (
            features[positions[0]]
            if len(positions) == 1
            else " + ".join(str(features[i]) for i in positions)
        )
        names.append(joined if name is None else name)
        columns.append(np.array(positions))
    return [*names, *alone.values()], [*columns, *np.array(list(alone), np.intp)[:, None]]


def _position(feature: Any, position_of: dict[Any, int], n_features: int) -> int:
    """A name comes before a position, where a frame's columns are named by numbers."""
    if feature in position_of:
        return position_of[feature]
    if is_int(feature) and 0 <= feature < n_features:
        return int(feature)
    raise ValueError(f"feature_groups has {feature!r}, which is not a column of X")


def _independent_folds(tests: list[Any]) -> float:
    """How many test sets fit side by side in the tested rows: retesting a row adds nothing."""
    tested = np.concatenate(tests)
    count = len(tests) * np.count_nonzero(np.bincount(tested)) / len(tested)
    if count <= 1:
        warnings.warn("std_error is NaN, because cv has only one test set", stacklevel=3)
        return np.nan
    return float(count)
