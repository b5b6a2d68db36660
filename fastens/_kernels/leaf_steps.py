"""Moves the training rows' scores by one boosted tree."""

from typing import Any

import numpy as np
from numba import float64, int32

from fastens._kernels.jit import kernel, reads, writes


@kernel(reads(float64, 2), reads(int32), writes(float64))
def add_leaf_steps(values: Any, leaves: Any, scores: Any) -> None:
    """`scores += values[leaves, 0]`, in one pass where NumPy takes three."""
    for i in range(len(scores)):
        scores[i] += values[np.uint32(leaves[i]), 0]
