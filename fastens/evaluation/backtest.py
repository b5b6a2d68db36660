"""Replays a forecasting task on the past, one refit an origin."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._checks.scalars import check_real
from fastens._data.dataset import Dataset
from fastens._data.targets import encode_labels
from fastens.combining.averaging import averaged_method, one_hot
from fastens.combining.combination import check_methods
from fastens.combining.named_members import classifies_all, finite_columns, named_members
from fastens.evaluation.as_of import History, last_known_values, weights_at_origins
from fastens.evaluation.intervals import half_widths
from fastens.evaluation.schedule import Schedule
from fastens.learners.out_of_fold import fold_predictions
from fastens.learners.small_fits import threads_for
from fastens.resampling.rolling import RollingSplit


def rolling_backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    times: Any = None,
    spans: Any = None,
    window: Any = 30,
    lead: Any = 7,
    step: Any = 1,
    origin_weekday: int | str | None = None,
    target_weekday: int | str | None = None,
    horizon: Any = 1,
    expanding: bool = False,
    origins: Any = None,
    period: Any = "calendar",
    combine: Any = (),
    coverage: float | None = None,
    assets: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """At each origin, fit on what was known then and forecast `lead` periods ahead.

    A forecast reads its target's row of X, so that row must hold only what is known `lead`
    periods earlier: a calendar trend, or features lagged by `lead`.

    Parameters
    ----------
    estimator : estimator, or several as a dict or a list of (str, estimator)
        Cloned at each origin. Its training rows arrive in time order, with their weights and
        spans if it takes them.
    X, y : array-like
        Features and targets, in any row order. A row whose y is missing counts as absent.
    times : array-like of shape (n_rows,), optional
        When each y was observed, for a series to forecast. Give this or `spans`.
    spans : Spans or t1 Series, optional
        For forward labels: each y is known at its span's end, and an open one never.
    window : int or timedelta, default=30
        Length of the training window, or of the first one if `expanding`.
    lead : int or timedelta, default=7
        Distance from the origin to the first target.
    step : int or timedelta, default=1
        Distance between origins.
    origin_weekday, target_weekday : int or str, optional
        Keep only origins or targets on this day: 0 or "Monday" to 6 or "Sunday". Steps start
        from the first origin that is kept.
    horizon : int or timedelta, default=1
        Length of the stretch of targets that each origin forecasts. The data may cut the last
        ones short, so that the newest rows are forecast too.
    expanding : bool, default=False
        Train on everything up to the origin.
    origins : array-like of times, optional
        Use these origins instead of every `step`-th.
    period : str or pandas offset, default="calendar"
        What integer lengths count, as in `RollingSplit`. By default the data's own months, weeks,
        days or bars, so on daily data ``lead=7`` is a week whichever days are missing.
    combine : str or list of str, optional
        Also average the models by these methods of `combination_weights`. The weights at an
        origin come from the earlier forecasts whose y was known by then, and are equal until
        there is one.
    coverage : float, optional
        For regressors, add a band around each forecast that should hold this share of the
        outcomes, such as 0.9. It rests on the errors that were known at the origin, follows each
        asset's volatility, and widens after too many misses. It is NaN until enough are known.
    assets : array-like of shape (n_rows,), optional
        In a panel, the series that each row belongs to. By default, the other level of a
        (date, asset) index.
    sample_weight : array-like of shape (n_rows,), optional
        Weights for fitting and for the errors that `combine` reads. A row of weight zero is
        forecast, but never trains.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    DataFrame
        One row a forecast: `origin`, `target`, `predicted`, `actual`, `error` (predicted -
        actual) and `relative_error` (error / (predicted - the last value known at the origin)).
        The last is NaN where that change is zero, and in a panel without `assets`. For labels
        that are not numbers, `error` is 1 for a miss and 0 for a hit. Several models add
        `model`; spans add `known` (the label's end); panels add `row` (the position in X) and
        `asset`; `coverage` adds `lower` and `upper`; `combine` adds a column `weight_<name>` for
        each model.

    See Also
    --------
    summarize_backtest, compare_forecasts, fastens.plots.plot_backtest

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[0]] * 5, [1.0, 3.0, 2.0, 6.0, 4.0]
    >>> table = rolling_backtest(DummyRegressor(), X, y, times=range(5), window=2, lead=2)
    >>> table[["origin", "target", "predicted", "actual"]]
       origin  target  predicted  actual
    0       1       3        2.0     6.0
    1       2       4        2.5     4.0
    """
    if times is None and spans is None:
        raise ValueError(
            "rolling_backtest must know when each y became known: pass times= for a series "
            "observed at those times, or spans= for labels known when they end"
        )
    several = isinstance(estimator, dict | list | tuple)
    models = named_members(estimator, (), "estimator") if several else {"estimator": estimator}
    classifies = classifies_all(models)
    methods = check_methods("combine", () if combine is None else combine, models)
    if methods and len(models) < 2:
        raise ValueError("combine needs several models, as a dict or (name, estimator) pairs")
    if coverage is not None and classifies:
        raise ValueError("coverage needs a regressor; a classifier's forecasts have no interval")
    coverage = None if coverage is None else check_real("coverage", coverage, 0, 1, "()")
    past = History.of(X, y, times, spans, assets, sample_weight, classifies)
    lengths, period = (window, lead, horizon, step), "calendar" if period is None else period
    splitter = RollingSplit(
        *lengths, expanding, origins=origins, period=period, partial_horizon=True
    )
    schedule = Schedule.of(
        splitter, past.trainable(), past.observed, origin_weekday, target_weekday
    )
    data = past.data
    n_jobs = threads_for(models.values(), data.X, n_jobs, len(schedule.plan[-1].rows))
    predicted, weights = _forecast(models, methods, data, schedule, classifies, n_jobs, verbose)

    about, last = (
        _describe(schedule, past),
        last_known_values(past, schedule.origins, schedule.rows),
    )
    tables = []
    for name, values in predicted.items():
        columns: dict[str, Any] = ({"model": name} if several else {}) | about
        columns |= _errors(values, data.y[schedule.rows], last)
        if coverage is not None:
            columns |= _band(values, columns["error"], schedule, coverage)
        if methods:
            columns |= {f"weight_{model}": weights[name][:, i] for i, model in enumerate(models)}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _forecast(
    models: dict[str, Any],
    methods: list[str],
    data: Dataset,
    schedule: Schedule,
    classifies: bool,
    n_jobs: int | None,
    verbose: int,
) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[np.float64]]]:
    """By model and then by method: the predictions, and with `methods` the weights behind them."""
    classes = encode_labels(data.y)[0] if classifies else None
    calls = [averaged_method(model) if methods else "predict" for model in models.values()]
    by_model = fold_predictions(
        list(models.values()),
        calls,
        data,
        schedule.plan,
        classes=classes,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    outputs = {}
    for name, call, folds in zip(models, calls, by_model, strict=True):
        output = np.concatenate(folds)[schedule.kept]
        if classes is not None and call == "predict":
            output = one_hot(output, classes)
        outputs[name] = finite_columns(name, output, schedule.rows)
    weights = {}
    if methods:
        stacked = np.stack(list(outputs.values()), axis=-1)
        actual = data.y[schedule.rows, None]
        errors = stacked - (actual if classes is None else actual == classes)[..., None]
        if data.weights is not None:
            errors *= np.sqrt(data.weights[schedule.rows, None, None])
        known = schedule.timeline.known[schedule.rows]
        for name, alone in zip(models, np.eye(len(models)), strict=True):
            weights[name] = np.broadcast_to(alone, (len(errors), len(models)))
        weights |= weights_at_origins(errors, known, schedule.origins, methods, classifies)
        outputs |= {method: (stacked * weights[method][:, None]).sum(axis=-1) for method in methods}
    predicted = {
        name: output[:, 0] if classes is None else classes[output.argmax(axis=1)]
        for name, output in outputs.items()
    }
    return predicted, weights


def _describe(schedule: Schedule, past: History) -> dict[str, Any]:
    """The columns that say which forecast a row of the table is."""
    clock, start, rows = past.timeline.clock, past.timeline.start, schedule.rows
    columns = {"origin": clock.times(schedule.origins), "target": clock.times(start[rows])}
    if past.data.spans is not None:
        columns["known"] = clock.times(past.data.spans.end_ticks[rows])
    if past.is_panel:
        columns["row"] = rows
    if past.assets is not None:
        columns["asset"] = past.assets.take(rows)
    return columns


def _band(
    predicted: NDArray[Any], errors: NDArray[Any], schedule: Schedule, coverage: float
) -> dict[str, Any]:
    forecasts = schedule.timeline.take(schedule.rows)
    series = np.zeros(len(errors), np.intp) if forecasts.series is None else forecasts.series
    reach = half_widths(errors, series, schedule.origins, forecasts.known, coverage)
    return {"lower": predicted - reach, "upper": predicted + reach}


def _errors(
    predicted: NDArray[Any], actual: NDArray[Any], last: NDArray[np.float64]
) -> dict[str, Any]:
    relative = np.full(len(actual), np.nan)
    if actual.dtype.kind in "biuf":
        error, change = predicted.astype(np.float64) - actual, predicted - last
        # The mean of a constant series can differ from it in the last bits.
        np.divide(error, change, out=relative, where=np.abs(change) > 1e-14 * np.abs(last))
    else:
        error = (predicted != actual).astype(np.float64)
    return {"predicted": predicted, "actual": actual, "error": error, "relative_error": relative}
