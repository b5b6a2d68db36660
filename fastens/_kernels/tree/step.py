"""One step down a packed tree for one row: the rule that all prediction follows."""

from typing import Any

import numpy as np
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.declare import inlined, signed


@inlined
def is_listed(sets: NDArray, start: int, value: float, coded: bool) -> bool:
    """Whether a split's set holds the level that has this value, or this code if `coded`.

    A set is a count and then that many 32-bit masks, or minus a count and that many sorted levels.
    """
    number = np.float64(value) if value > -1 else -1.0
    level, size = signed(min(number, 2.0**20)) - coded, signed(sets[unsigned(start)])
    if size >= 0:
        inside = ((level >> 5) - size & ~level) >> 63  # All ones or 0, without a branch.
        masks = signed(sets[unsigned(start + ((level >> 5) + 1 & inside))])
        return (masks & inside) >> (level & 31) & 1 == 1
    at, n_left = start + 1, -size
    while n_left > 1:
        half = n_left >> 1
        at += half * (sets[unsigned(at + half)] <= level)
        n_left -= half
    return bool(sets[unsigned(at)] == level)


@inlined
def feature_of(node: np.uint64, bits: int) -> int:
    return signed(node & unsigned((1 << (bits - 1)) - 1))


@inlined
def left_of(node: np.uint64, at: int, lefts: NDArray, bits: int) -> int:
    """The left child of the node at position `at`. A leaf is its own."""
    if len(lefts):
        return signed(lefts[unsigned(at)])
    return signed(node & unsigned(0xFFFFFFFF)) >> bits


@inlined
def goes_right(
    value: float, coded: bool, node: np.uint64, at: int, exact: NDArray, sets: NDArray, bits: int
) -> bool:
    """Whether a value leaves the node at position `at` to the right. `coded` values are codes."""
    threshold = np.uint32(node >> unsigned(32)).view(np.float32)
    rounded = np.float32(value)
    missing = value == 0 if coded else value != value
    right: Any = rounded > threshold
    if not abs(rounded - threshold) > 0 and not missing:  # Seldom, unless it is categorical.
        if threshold == threshold:
            right = value > exact[unsigned(at)]
        else:
            right = not is_listed(sets, signed(exact[unsigned(at)]), value, coded)
    missing_right = (node >> unsigned(bits - 1)) & unsigned(1) != 0
    return (missing & missing_right) | (right & (not missing))
