"""What a forecaster knew at each origin: the latest values, and the errors of earlier forecasts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastens.combining.combination import weights_from_moments
from fastens.resampling.rolling import Timeline
from fastens.spans.times import Ticks


def last_known_values(
    y: NDArray[Any],
    timeline: Timeline,
    observed: NDArray[np.intp],
    assets: Any,
    origins: Ticks,
    rows: NDArray[np.intp],
) -> NDArray[np.float64]:
    """For each forecast, the y of its row's series that became known last, as of its origin.

    NaN for labels that are not numbers, and for a series with several rows at one time.
    """
    if y.dtype.kind not in "biuf":
        return np.full(len(rows), np.nan)
    series = np.zeros(len(y), np.intp) if assets is None else pd.factorize(assets)[0]
    history = pd.DataFrame(
        {"series": series, "time": timeline.known, "start": timeline.start, "y": y.astype(float)}
    ).iloc[observed]
    ambiguous = history["series"][history.duplicated(["series", "start"])]
    history = history[~history["series"].isin(ambiguous)].sort_values(["time", "start"])
    asked = pd.DataFrame({"series": series[rows], "time": origins})
    return np.asarray(pd.merge_asof(asked, history, on="time", by="series")["y"])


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
