"""Reads the table of a backtest: each model's errors, and whether the best is really better."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.scalars import check_choice
from fastens._data.dataset import Dataset
from fastens.evaluation.ranks import DatedRanks, check_order, has_order
from fastens.evaluation.recording import Recording
from fastens.evaluation.scoring import one_scorer
from fastens.evaluation.uncertainty import Estimate, against_the_best

Floats = NDArray[np.float64]

_COMPARED = "neg_mean_squared_error", "neg_mean_absolute_error", "accuracy", "rank_ic"


def summarize_backtest(table: pd.DataFrame, scoring: Any = None) -> pd.DataFrame:
    """Summary errors of the table that `rolling_backtest` returns, or of some of its rows.

    Parameters
    ----------
    table : DataFrame
        From `rolling_backtest`, in any row order.
    scoring : str or list of str, optional
        Further metrics of `predicted` against `actual`, such as "r2" or "f1", to add as columns.

    Returns
    -------
    DataFrame
        One row a model: `forecasts` (their number), `bias` (mean error), `mae`, `rmse`,
        `hit_rate` (the share without error, for classifiers) and `median_relative_error`
        (of the absolute values that are defined). Panels add `rank_ic`: the mean Spearman
        correlation among the forecasts that share an origin and a target. Intervals add
        `coverage` and their mean `width`, over the forecasts that have one.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from fastens import rolling_backtest
    >>> X, days = [[0]] * 9, range(9)
    >>> table = rolling_backtest(DummyRegressor(), X, days, times=days, window=3, lead=1)
    >>> summarize_backtest(table)[["forecasts", "bias", "rmse"]].values
    array([[ 6., -2.,  2.]])
    """
    rows = {name: _summary(part, scoring) for name, part in tables_by_model(table).items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def compare_forecasts(table: pd.DataFrame, scoring: str | None = None) -> pd.DataFrame:
    """Test each of a backtest's models against the best, allowing for errors that overlap.

    Forecasts are paired by origin, target and row, and only those that every model made count.
    Each date's differences are pooled, so a panel's assets may be correlated in any way.

    Parameters
    ----------
    table : DataFrame
        From `rolling_backtest` with several models, or several such tables joined, each with a
        name of its own under `model`.
    scoring : {"neg_mean_squared_error", "neg_mean_absolute_error", "accuracy", "rank_ic"}, optional
        What to compare. By default the squared error, or accuracy for classes.

    Returns
    -------
    DataFrame
        One row a model, best first: its `score`; its `difference`, which is how far it falls
        short of the best; the `std_error` of that; and a `p_value`, which allows for the best
        having been picked among all the models. Where they are equally good, all p-values are
        above 0.05 in about 95% of backtests.

    References
    ----------
    Diebold and Mariano (1995), Comparing predictive accuracy. Lazarus, Lewis, Stock and Watson
    (2018), HAR inference: recommendations for practice.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> from fastens import rolling_backtest
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> models = {"mean": DummyRegressor(), "ridge": Ridge()}
    >>> table = rolling_backtest(models, X[:, :1], X.sum(axis=1), times=range(200))
    >>> (compare_forecasts(table)["p_value"] < 0.05).to_dict()
    {'ridge': False, 'mean': True}
    """
    parts = _paired(tables_by_model(table))
    if len(parts) < 2:
        raise ValueError("table must hold the forecasts of at least two models")
    first = next(iter(parts.values()))
    if scoring is None:
        scoring = "accuracy" if _holds_classes(table) else "neg_mean_squared_error"
    check_choice("scoring", scoring, _COMPARED)
    by_date = {name: _scores_by_date(part, scoring) for name, part in parts.items()}
    scores = pd.Series(
        {name: sums.sum() / counts.sum() for name, (sums, counts) in by_date.items()}
    )
    if not np.isfinite(scores).all():
        raise ValueError(
            f"scoring={scoring!r} is NaN or infinite for {scores.index[~np.isfinite(scores)][0]!r}"
        )
    best, counts = by_date[scores.idxmax()]
    overlap = _dates_of_overlap(first)
    shortfalls = [_mean_of_dates(best - sums, counts, overlap) for sums, _ in by_date.values()]
    result = pd.DataFrame({"score": scores} | against_the_best(shortfalls)).rename_axis("model")
    return result.sort_values("score", ascending=False, kind="stable")


def tables_by_model(table: Any) -> dict[Any, pd.DataFrame]:
    """A backtest's rows for each model, in their order. A lone model is named "predicted"."""
    needed = {"target", "predicted", "actual", "error"}
    if not isinstance(table, pd.DataFrame) or table.empty or not needed <= set(table):
        raise ValueError("table must hold rows of the DataFrame that rolling_backtest returns")
    if "model" not in table:
        return {"predicted": table}
    return dict(iter(table.groupby("model", sort=False, observed=True, dropna=False)))


def _summary(part: pd.DataFrame, scoring: Any) -> dict[str, float]:
    error = part["error"]
    row = {
        "forecasts": len(part),
        "bias": error.mean(),
        "mae": error.abs().mean(),
        "rmse": np.sqrt((error**2).mean()),
        "hit_rate": (error == 0).mean(),
    }
    if "relative_error" in part:
        row["median_relative_error"] = part["relative_error"].abs().dropna().median()
    names = [] if scoring is None else [scoring] if isinstance(scoring, str) else list(scoring)
    is_panel = "row" in part or "asset" in part
    if "rank_ic" in names or (is_panel and has_order(part["actual"].to_numpy())):
        sums, counts = _scores_by_date(part, "rank_ic")
        row["rank_ic"] = sums.sum() / counts.sum() if counts.any() else np.nan
    if "lower" in part:
        bounded = part.dropna(subset="lower")
        row["coverage"] = bounded["actual"].between(bounded["lower"], bounded["upper"]).mean()
        row["width"] = (bounded["upper"] - bounded["lower"]).mean()
    for name in names:
        if name not in row:
            row[name] = _metric(name, part)
    return row


def _metric(name: str, part: pd.DataFrame) -> float:
    predicted, actual = part["predicted"].to_numpy(), part["actual"].to_numpy()
    data = Dataset(np.empty((len(part), 0)), actual)
    classes = np.union1d(actual, predicted) if _holds_classes(part) else None
    return one_scorer(name, data, classes).score(Recording({"predict": predicted}, classes), data)


def _holds_classes(table: pd.DataFrame) -> bool:
    """Classes are not floats, or else are the few whole numbers that are also predicted."""
    predicted = table["predicted"]
    if not pd.api.types.is_float_dtype(predicted):
        return True
    seen = pd.unique(table["actual"])
    return bool(len(seen) <= 3 and predicted.isin(seen).all())


def _paired(parts: dict[Any, pd.DataFrame]) -> dict[Any, pd.DataFrame]:
    """The forecasts that all models made, in one order."""
    keys = [
        key for key in ("origin", "target", "row", "asset") if key in next(iter(parts.values()))
    ]
    indexed = {name: part.set_index(keys, drop=False) for name, part in parts.items()}
    common = next(iter(indexed.values())).index
    for name, part in indexed.items():
        if part.index.has_duplicates:
            raise ValueError(f"table has several forecasts of {name!r} for one {', '.join(keys)}")
        common = common if common.equals(part.index) else common.intersection(part.index)
    if not len(common):
        raise ValueError(f"the models in table share no forecast with the same {', '.join(keys)}")
    paired = {name: part.reindex(common).reset_index(drop=True) for name, part in indexed.items()}
    actual = next(iter(paired.values()))["actual"].to_numpy()
    for name, part in paired.items():
        if (part["actual"].to_numpy() != actual).any():
            raise ValueError(f"table has other actual values for {name!r} than for the first model")
    return paired


def _scores_by_date(part: pd.DataFrame, scoring: str) -> tuple[Floats, Floats]:
    """For each target date in order, the sum of its scores and their number."""
    dates = pd.factorize(part["target"], sort=True)[0]
    if scoring == "rank_ic":
        scores, dates = _rank_correlations(part, dates)
    else:
        error = part["error"].to_numpy(np.float64)
        power = 2 if scoring == "neg_mean_squared_error" else 1
        scores = error == 0 if scoring == "accuracy" else -(np.abs(error) ** power)
    counted = ~np.isnan(scores) if scoring == "rank_ic" else np.ones(len(scores), bool)
    sums, counts = np.bincount(dates, np.where(counted, scores, 0)), np.bincount(dates, counted)
    return np.asarray(sums, np.float64), np.asarray(counts, np.float64)


def _rank_correlations(part: pd.DataFrame, dates: NDArray[np.intp]) -> tuple[Floats, Any]:
    """One for each origin and target, with its date. Two origins' forecasts are never mixed."""
    origins = pd.factorize(part["origin"])[0] if "origin" in part else np.zeros_like(dates)
    n_origins = origins.max() + 1
    check_order(part["actual"].to_numpy())
    values = part[["actual", "predicted"]]
    if not all(map(pd.api.types.is_numeric_dtype, values.dtypes)):
        values = pd.DataFrame(pd.factorize(values.to_numpy().ravel(), sort=True)[0].reshape(-1, 2))
    actual, predicted = values.to_numpy(np.float64).T
    ranks = DatedRanks(actual, dates * n_origins + origins)
    return ranks.correlations(predicted), ranks.times // n_origins


def _dates_of_overlap(part: pd.DataFrame) -> float:
    """How many dates an error is tied to: those that were forecast before it was known.

    With spans, a forecast is made at its label's start, and the origin is only when it was fitted.
    """
    made, known = ("target", "known") if "known" in part else ("origin", "target")
    if made not in part:
        return 1.0
    dates = pd.Index(part["target"]).unique().sort_values()
    ended = part[known].notna()
    waits = dates.searchsorted(part[known][ended], "right") - dates.searchsorted(
        part[made][ended], "right"
    )
    return float(waits.mean()) if len(waits) else 1.0


def _mean_of_dates(sums: Floats, counts: Floats, overlap: float) -> Estimate:
    """The mean over all forecasts. Slow drift in the differences counts as overlap too."""
    mean = sums.sum() / counts.sum()
    terms = (sums - mean * counts) / counts.mean()
    scaled = terms / (np.abs(terms).max() or 1.0)
    persistence = (scaled[1:] * scaled[:-1]).sum() / ((scaled**2).sum() or 1.0)
    estimate = Estimate.of_series(terms, max(overlap, 1 / (1 - persistence), 1.0))
    return Estimate(float(mean), estimate.draws, estimate.freedom)
