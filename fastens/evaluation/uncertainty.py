"""Standard errors for labels that overlap, which count blocks of time in place of rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._checks.limits import MAX_ROWS
from fastens.resampling.time_blocks import time_blocks
from fastens.spans import Spans

LABELS_A_BLOCK = 5  # Laid end to end, so that only a block's edges overlap its neighbours.
FEWEST_BLOCKS = 5


def independent_blocks(spans: Spans, most: int = MAX_ROWS) -> NDArray[np.intp]:
    """Each row's block of time, for blocks long enough to be nearly independent."""
    wanted = max(FEWEST_BLOCKS, int(spans.uniqueness().sum() / LABELS_A_BLOCK))
    return time_blocks(spans, min(wanted, most, len(np.unique(spans.first))))


def jackknife_error(
    scores: Sequence[float],
    blocks: Sequence[NDArray[np.intp]],
    rescore: Callable[[int, NDArray[np.bool_]], float],
) -> float:
    """Standard error of the folds' mean score, from leaving out one block of time at a time.

    `blocks[fold]` is the block of each of that fold's test rows, and `rescore(fold, kept)` its
    score on some of them. Unlike a score for each block, this suits any metric.
    """
    tested = np.unique(np.concatenate(blocks))
    if len(tested) < 2:
        return np.nan
    replicates = []
    for block in tested:
        kept = [of_row != block for of_row in blocks]
        parts = [
            _score_or(scores[fold], rescore, fold, rows) if 0 < rows.mean() < 1 else scores[fold]
            for fold, rows in enumerate(kept)
        ]
        replicates.append(np.average(parts, weights=[rows.sum() for rows in kept]))
    return float(np.std(replicates) * np.sqrt(len(tested) - 1))


def _score_or(whole: float, rescore: Callable[..., float], *arguments: Any) -> float:
    """The whole fold's score stands in where too little is left, such as one class for AUC."""
    with warnings.catch_warnings(action="ignore"):
        try:
            score = rescore(*arguments)
        except ValueError:
            return whole
    return score if np.isfinite(score) else whole
