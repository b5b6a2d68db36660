"""Replays a forecasting task on the past, one refit an origin."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens.combining.averaging import averaged_method, one_hot
from fastens.combining.combination import check_methods
from fastens.combining.named_members import classifies_all, finite_columns, named_members
from fastens.evaluation.as_of import last_known_values, weights_at_origins
from fastens.evaluation.direct_linear import with_direct_solver
from fastens.evaluation.schedule import Schedule
from fastens.learners.out_of_fold import fold_predictions
from fastens.learners.small_fits import threads_for
from fastens.resampling.rolling import RollingSplit, Timeline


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
    window, lead, step, horizon, expanding, origins, period
        As in `RollingSplit`. Integers count calendar periods by default, so on daily data
        ``lead=7`` is a week whichever days are missing.
    origin_weekday, target_weekday : int or str, optional
        Keep only origins or targets on this day: 0 or "Monday" to 6 or "Sunday". Steps start
        from the first origin that is kept.
    combine : str or list of str, optional
        Also average the models by these methods of `combination_weights`. The weights at an
        origin come from the earlier forecasts whose y was known by then, and are equal until
        there is one.
    assets : array-like of shape (n_rows,), optional
        In a panel, the series that each row belongs to.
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
        `model`; panels add `row` (the position in X) and `asset`; `combine` adds a column
        `weight_<name>` for each model.

    See Also
    --------
    summarize_backtest, fastens.plots.plot_backtest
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
    data, observed = _observed_data(X, y, sample_weight, spans, classifies)
    timeline = Timeline.of(computed(times), data.spans, len(data))
    if assets is not None:
        assets = np.asarray(computed(assets))
        if assets.shape != (len(data),):
            raise ValueError(f"assets must have shape ({len(data)},), got {assets.shape}")
        timeline = replace(timeline, series=pd.factorize(assets)[0])
    period = "calendar" if period is None else period
    lengths = window, lead, horizon, step
    splitter = RollingSplit(
        *lengths, expanding, origins=origins, period=period, partial_horizon=True
    )
    trainable = timeline if data.weights is None else timeline.never_knowing(data.weights == 0)
    schedule = Schedule.of(splitter, trainable, observed, origin_weekday, target_weekday)
    n_jobs = threads_for(models.values(), data.X, n_jobs, len(schedule.plan[-1].rows))
    predicted, weights = _forecast(models, methods, data, schedule, classifies, n_jobs, verbose)

    about = _describe(schedule, observed, assets)
    last = last_known_values(data.y, timeline, observed, assets, schedule.origins, schedule.rows)
    tables = []
    for name, values in predicted.items():
        columns = ({"model": name} if several else {}) | about
        columns |= _errors(values, data.y[schedule.rows], last)
        if methods:
            columns |= {f"weight_{model}": weights[name][:, i] for i, model in enumerate(models)}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def summarize_backtest(table: pd.DataFrame) -> pd.DataFrame:
    """Summary errors of the table that `rolling_backtest` returns, or of some of its rows.

    Returns
    -------
    DataFrame
        One row a model: `forecasts` (their number), `bias` (mean error), `mae`, `rmse`,
        `hit_rate` (the share without error, for classifiers) and `median_relative_error`
        (of the absolute values that are defined).
    """
    rows = {
        name: {
            "forecasts": len(part),
            "bias": part["error"].mean(),
            "mae": part["error"].abs().mean(),
            "rmse": np.sqrt((part["error"] ** 2).mean()),
            "hit_rate": (part["error"] == 0).mean(),
            "median_relative_error": part["relative_error"].abs().dropna().median(),
        }
        for name, part in tables_by_model(table).items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def tables_by_model(table: Any) -> dict[Any, pd.DataFrame]:
    """A backtest's rows for each model, in their order. A lone model is named "predicted"."""
    needed = {"target", "predicted", "actual", "error", "relative_error"}
    if not isinstance(table, pd.DataFrame) or table.empty or not needed <= set(table):
        raise ValueError("table must hold rows of the DataFrame that rolling_backtest returns")
    if "model" not in table:
        return {"predicted": table}
    return dict(iter(table.groupby("model", sort=False)))


def _observed_data(
    X: Any, y: Any, sample_weight: Any, spans: Any, classifies: bool
) -> tuple[Dataset, NDArray[np.intp]]:
    """The data, with a stand-in that no fit reads where y is missing, and the other rows."""
    y = shape_targets(np.asarray(computed(y)))
    missing = pd.isna(y)
    observed = np.flatnonzero(~missing)
    if not len(observed):
        raise ValueError("y has no value that is not missing")
    if missing.any():
        y = np.where(missing, y[observed[0]], y)
    if y.dtype == object:
        y = pd.Series(y).infer_objects().to_numpy()
    data = make_dataset(X, y, sample_weight, spans)
    return (data if classifies else replace(data, y=regression_targets(data.y))), observed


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
        [with_direct_solver(model) for model in models.values()],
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


def _describe(schedule: Schedule, observed: NDArray[np.intp], assets: Any) -> dict[str, Any]:
    """The columns that say which forecast a row of the table is."""
    clock, start = schedule.timeline.clock, schedule.timeline.start
    columns = {"origin": clock.times(schedule.origins), "target": clock.times(start[schedule.rows])}
    if assets is not None or pd.Index(start[observed]).has_duplicates:
        columns["row"] = schedule.rows
    if assets is not None:
        columns["asset"] = assets[schedule.rows]
    return columns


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
