"""Scores the cuts that a search proposes. Every rule on which cuts are allowed is in `merit_of`.

A merit is an integer whose high bits are those of the gain and whose low 16 bits give the cut's
position, so that one branch-free maximum finds both. Of cuts that are equal but for rounding, the
first wins. Gains are per unit of the node's weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastens._kernels.tree.codes import N_STEPS, TOP_CODE
from fastens._kernels.tree.declare import inlined, pasted, signed

_POSITION = 0xFFFF
_TIE = 1 + 1e-9
BASE = 1 / 16  # Of the impurity, added to gains so that rounding errors near 0 are ties too.


class Judge(NamedTuple):
    """What decides the merit of one feature's cuts in one node."""

    least_rows: float  # The least and most that may go left.
    most_rows: float
    least_weight: float
    most_weight: float
    direction: float  # Of a monotonic constraint, or 0.
    trust: float  # The share of a gain that counts: less than 1 where levels were put in order.
    base: float


@pasted
def make_judge(settings: Any, node: Any, direction: int, trust: float) -> Judge:
    limited = settings.min_weight > 0
    return Judge(
        least_rows=float(settings.min_leaf),
        most_rows=float(node.stop - node.start - settings.min_leaf),
        least_weight=settings.min_weight if limited else -np.inf,
        most_weight=node.weight - settings.min_weight if limited else np.inf,
        direction=float(direction),
        trust=trust,
        base=node.impurity * BASE,
    )


@inlined
def merit_of(
    judge: Judge, n_left: float, weight: float, excess: float, gain: float, position: int
) -> int:
    """The merit of a cut, or 0 if it is not allowed.

    `n_left` rows of this `weight` go left. `excess` is positive if their mean is the higher.
    """
    allowed = (  # Without a branch, so that several cuts can be scored at once.
        (n_left >= judge.least_rows)
        & (n_left <= judge.most_rows)
        & (weight >= judge.least_weight)
        & (weight <= judge.most_weight)
        & (judge.direction * excess <= 0)
    )
    bits = int(np.float64(gain * judge.trust + judge.base).view(np.int64))
    return (((bits + 0x8000) | _POSITION) - position) & -signed(allowed)


@pasted
def position_of(merit: int) -> int:
    return ~merit & _POSITION


@pasted
def gain_of(merit: int) -> float:
    return np.int64(merit & ~_POSITION).view(np.float64)


@inlined
def improves(node: Any, merit: int) -> bool:
    """Whether this merit beats the node's best so far, which it then becomes."""
    gain = gain_of(merit)
    if merit <= 0 or gain <= node.gain * _TIE:
        return False
    node.gain = gain
    return True


@inlined
def choose(node: Any, feature: int, cut: int, high: int, missing: bool, left: bool) -> None:
    """Make this the node's split. Missing values that are split off alone always go right."""
    alone = cut < N_STEPS or cut >= TOP_CODE
    node.feature, node.cut, node.high = feature, TOP_CODE if alone else cut, min(high, TOP_CODE)
    node.saw_missing, node.missing_left = missing, left and not alone


@inlined
def x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0
