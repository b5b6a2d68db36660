"""What a forecaster knew at each origin: the latest values, and the errors of earlier forecasts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, TargetLabels
from fastens._data.door import make_dataset, read_together
from fastens._data.frames import row_labels
from fastens._data.targets import regression_targets, shape_targets
from fastens._threads.forks import cached_property
from fastens.combining.combination import weights_from_moments
from fastens.evaluation.answers import dated_level
from fastens.resampling.rolling import Timeline
from fastens.spans.times import Ticks, distinct


@dataclass(frozen=True)
class History:
    """A backtest's checked inputs."""

    data: Dataset  # Where y is missing, it holds a stand-in that no fit reads.
    observed: NDArray[np.intp]  # The other rows.
    timeline: Timeline
    assets: NDArray[Any] | None

    @classmethod
    def of(
        cls, X: Any, y: Any, times: Any, spans: Any, assets: Any, weights: Any, classifies: bool
    ) -> "History":
        X, y, times, spans, assets, weights = read_together(
            X=X, y=y, times=times, spans=spans, assets=assets, sample_weight=weights
        )
        labels = TargetLabels.of(y)
        filled, observed = _without_gaps(shape_targets(np.asarray(y)))
        data = make_dataset(X, filled if labels is None else labels.put_on(filled), weights, spans)
        data = data if classifies else replace(data, y=regression_targets(data.y))
        timeline = Timeline.of(times, data.spans, len(data))
        if times is not None:
            timeline.check_order(X=X, y=y)
        assets = _other_level(X, y) if assets is None else assets
        if assets is not None:
            assets = np.asarray(assets)
            if assets.shape != (len(data),):
                raise ValueError(f"assets must have shape ({len(data)},), got {assets.shape}")
            timeline = replace(timeline, series=pd.factorize(assets, use_na_sentinel=False)[0])
        return cls(data, observed, timeline, assets)

    @cached_property
    def is_panel(self) -> bool:
        """Whether it has assets, or several rows at one time."""
        return (
            self.assets is not None or pd.Index(self.timeline.start[self.observed]).has_duplicates
        )

    def trainable(self) -> Timeline:
        """The timeline in which a row of weight zero never becomes known."""
        weights = self.data.weights
        return self.timeline if weights is None else self.timeline.never_knowing(weights == 0)


def _without_gaps(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """y with a stand-in where it is missing, and the other rows."""
    missing = pd.isna(y)
    observed = np.flatnonzero(~missing)
    if not len(observed):
        raise ValueError("y has no value that is not missing")
    if missing.any():
        y = np.where(missing, y[observed[0]], y)
    return (pd.Series(y).infer_objects().to_numpy() if y.dtype == object else y), observed


def _other_level(*inputs: Any) -> pd.Index | None:
    """The assets of the first input that has a (date, asset) index, in either order."""
    for index in map(row_labels, inputs):
        if index is not None and index.nlevels == 2 and (level := dated_level(index)) is not None:
            return index.get_level_values(1 - level)
    return None


def last_known_values(past: History, origins: Ticks, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each forecast, the y of its row's series that became known last, as of its origin.

    NaN for labels that are not numbers, and for a series with several rows at one time.
    """
    y, timeline, values = past.data.y, past.timeline, np.full(len(rows), np.nan)
    unnamed_panel = timeline.series is None and past.is_panel
    if y.dtype.kind not in "biuf" or unnamed_panel:
        return values
    series = np.zeros(len(y), np.uint8) if timeline.series is None else timeline.series
    series = series.astype(np.min_scalar_type(series.max()))  # Short integers sort in one pass.
    by_start = _sorted_by(past.observed, timeline.start, series)
    repeats = (np.diff(series[by_start]) == 0) & (np.diff(timeline.start[by_start]) == 0)
    history = _sorted_by(by_start, timeline.known, series)
    # Numbering the origins lets one search go by series and then by time.
    times = distinct(origins)

    def keys(rows: NDArray[np.intp], ticks: Ticks) -> Ticks:
        return series[rows].astype(np.int64) * (len(times) + 1) + times.searchsorted(ticks)

    place = keys(history, timeline.known[history]).searchsorted(keys(rows, origins), "right") - 1
    found = (place >= 0) & (series[history[place]] == series[rows])
    found &= ~np.isin(series[rows], series[by_start[1:][repeats]])
    values[found] = y[history[place[found]]]
    return values


def _sorted_by(rows: NDArray[np.intp], *keys: NDArray[Any]) -> NDArray[np.intp]:
    """The rows in the order of the last key, and among equals in that of the one before."""
    for key in keys:
        rows = rows[np.argsort(key[rows], kind="stable")]
    return rows


def weights_at_origins(
    errors: NDArray[np.float64],
    known: Ticks,
    origins: Ticks,
    methods: list[str],
    non_negative: bool,
) -> dict[str, NDArray[np.float64]]:
    """By method, each forecast's weights from the errors that were `known` by its origin.

    `errors` is forecasts x columns x models. Running moments keep the cost linear.
    """
    n_models = errors.shape[-1]
    order = np.argsort(known, kind="stable")
    counts, step_of_forecast = np.unique(
        np.searchsorted(known[order], origins, side="right"), return_inverse=True
    )
    weights = np.empty((len(methods), len(counts), n_models))
    moments, used = np.zeros((n_models, n_models)), 0  # Zero moments give equal weights.
    for step, count in enumerate(counts):
        new = errors[order[used:count]].reshape(-1, n_models)
        moments, used = moments + np.einsum("ri,rj->ij", new, new), count
        if not np.isfinite(moments).all():
            raise ValueError("combine cannot square errors this large; rescale y or drop a model")
        for number, method in enumerate(methods):
            weights[number, step] = weights_from_moments(moments, used, method, non_negative)
    return dict(zip(methods, weights[:, step_of_forecast], strict=True))
