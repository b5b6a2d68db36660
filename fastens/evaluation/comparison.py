"""Ranks members and their combinations on a holdout that neither has touched."""

from typing import Any

import pandas as pd

from fastens._checks.scalars import check_bool
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._engine.runner import run
from fastens._engine.shipping import shipped_once
from fastens.combining.averaging import WeightedAverageClassifier, WeightedAverageRegressor
from fastens.combining.combination import METHODS, check_methods
from fastens.combining.named_members import classifies_all, fit_each, named_members
from fastens.combining.stacking import StackingClassifier, StackingRegressor
from fastens.evaluation.baseline import baseline_for
from fastens.evaluation.folds import scored_rows
from fastens.evaluation.scoring import make_scorers
from fastens.resampling.plan import Draw
from fastens.resampling.three_way import three_way_split


@shipped_once()
def compare_ensembles(
    estimators: Any,
    X: Any,
    y: Any,
    *,
    methods: Any = None,
    final_estimators: Any = None,
    spans: Any = None,
    sample_weight: Any = None,
    scoring: Any = None,
    weighted_scores: bool = True,
    sizes: Any = (0.6, 0.2, 0.2),
    shuffle: bool = True,
    random_state: Any = None,
    return_estimator: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Fit members on a training part and combinations on holdout A; rank all on holdout B.

    Parameters
    ----------
    estimators : dict or list of (str, estimator)
        The members: all classifiers or all regressors.
    X, y : array-like
        Features and targets.
    methods : list of str, optional
        The weighted averages to try; see `combination_weights`. By default all that apply.
    final_estimators : dict or list of (str, estimator), optional
        The top learners of the stacks to try. By default one named "stack", with the default
        top learner; an empty list means none.
    spans : Spans or t1 Series, optional
        When each row's label starts and ends. The parts are then in time order and purged.
    sample_weight : array-like, optional
        Weights for fitting and scoring.
    scoring : str, callable, list or dict, optional
        As in `cross_validate`; accuracy or R² by default. The first metric ranks.
    weighted_scores : bool, default=True
        False keeps `sample_weight` for the fits alone.
    sizes, shuffle, random_state
        As in `three_way_split`. Random parts are stratified for classifiers.
    return_estimator : bool, default=False
        Add the fitted models as a column, `estimator`.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    DataFrame
        One row a model, indexed by name, best first. `kind` is "member", "average", "stack" or
        "baseline" (the training part's mean or class frequencies). `score` is from holdout B;
        several metrics get a column each. `rank` starts at 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> members = {"light": Ridge(1), "heavy": Ridge(1e4)}
    >>> table = compare_ensembles(members, X, X[:, 0], methods="equal", final_estimators=[])
    >>> table.index[:2].tolist()
    ['light', 'equal']
    """
    members = named_members(estimators, ["baseline"])
    first = next(iter(members.values()))
    classifies = classifies_all(members)
    combinations = _combinations(members, methods, final_estimators, classifies)
    data = make_dataset(X, y, sample_weight, spans)
    scorers = make_scorers(first, scoring, data)
    weighted = check_bool("weighted_scores", weighted_scores)
    train, holdout_a, holdout_b = three_way_split(
        data.X,
        sizes=sizes,
        spans=data.spans,
        shuffle=shuffle,
        stratify=data.y.ravel() if classifies else None,
        random_state=random_state,
    )
    fitted = fit_each(members, data, train, n_jobs, verbose)

    def fit_combination(data: Dataset, item: tuple[Any, Draw]) -> Any:
        part = data.take(item[1].rows)
        model = item[0].set_params(estimators=list(fitted.items()))
        return model.fit(part.X, part.y, part.weights, part.spans)

    def scores(data: Dataset, item: tuple[Any, Draw]) -> dict[str, float]:
        part = scored_rows(data, item[1].rows, weighted)
        return {metric: scorer.score(item[0], part) for metric, scorer in scorers.items()}

    plan = [(model, Draw(holdout_a)) for _, model in combinations.values()]
    combined = run(fit_combination, data, plan, n_jobs=n_jobs, unit="combination")
    models = fitted | dict(zip(combinations, combined, strict=True))
    models |= fit_each({"baseline": baseline_for(first)}, data, train, n_jobs)
    plan = [(model, Draw(holdout_b)) for model in models.values()]
    table = pd.DataFrame(
        run(scores, data, plan, n_jobs=n_jobs, unit="model"), pd.Index(models, name="model")
    )
    kinds = ["member"] * len(members) + [kind for kind, _ in combinations.values()] + ["baseline"]
    ranks = table.iloc[:, 0].rank(method="min", ascending=False, na_option="bottom")
    table.insert(0, "kind", kinds)
    table["rank"] = ranks.astype(int)
    if return_estimator:
        table["estimator"] = pd.Series(models, dtype=object)
    return table.sort_values("rank", kind="stable")


def _combinations(
    members: dict[str, Any], methods: Any, final_estimators: Any, classifies: bool
) -> dict[str, tuple[str, Any]]:
    """By name, each combination's kind and its estimator, which awaits the fitted members."""
    if methods is None:
        methods = [method for method in METHODS if method != "grid" or len(members) == 2]
    methods = check_methods("methods", methods, members)
    if final_estimators is None:
        final_estimators = {"stack": None}
    tops = {}
    if final_estimators not in ([], (), {}):
        tops = named_members(final_estimators, [*methods, "baseline"], "final_estimators")
    if taken := members.keys() & tops:
        raise ValueError(f"estimators and final_estimators share the name {taken.pop()!r}")
    average = WeightedAverageClassifier if classifies else WeightedAverageRegressor
    stack = StackingClassifier if classifies else StackingRegressor
    return {method: ("average", average([], method, "prefit")) for method in methods} | {
        name: ("stack", stack([], top, "prefit")) for name, top in tops.items()
    }
