"""Tells a feature's far outliers from its ordinary values, however skewed those are.

mboost takes knots and centres from all the values, so that one outlier leaves the other rows in a
single cell. Without outliers, the range found here is mboost's.
"""

import numpy as np

from fastens.boosting.losses import Floats

_TAIL = 0.01  # The share of the rows at each end that lies outside a feature's bulk.
_REACH = 3.0  # An outlier lies this many times the bulk's width beyond it.


def ordinary_range(column: Floats, weighted: Floats) -> tuple[float, float]:
    """The least and greatest value of `column` that is near the bulk of the `weighted` ones."""
    ordered = np.sort(weighted)
    low, high = _bulk(ordered)
    if low == high:  # Nearly all the rows share one value, so the distinct ones set the scale.
        low, high = _bulk(np.unique(ordered))
    if low == high:
        low, high = ordered[0], ordered[-1]
    reach = _REACH * (high - low)
    near = column[(column >= low - reach) & (column <= high + reach)]
    return float(near.min()), float(near.max())


def _bulk(ordered: Floats) -> tuple[float, float]:
    n_outside = max(int(_TAIL * len(ordered)), 1) if len(ordered) > 5 else 0
    return ordered[n_outside], ordered[-1 - n_outside]
