"""Chooses the units of the whole-number sums, and notices when they are too coarse."""

import math

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.state import (
    COUNT,
    CURVATURE,
    POISSON,
    PULL,
    PULL_SIZE,
    PULL_SQUARES,
    SQUARED,
    TOP_CURVATURE,
    VALUE,
    WEIGHT,
    State,
    Trees,
)
from fastens._kernels.tree.declare import pasted, routine

_UNREACHED = 1.5 * 2.0**62  # By any sum of curvatures.
_LIGHT = 1 / 16  # A mean weight, where that of all rows is 1.


@routine
def _scale_for(room: float, total: float) -> float:
    """The largest power of two that keeps `total` within `room`."""
    return 2.0 ** math.floor(min(max(math.log2(room / total), -900.0), 900.0)) if total else 1.0


@routine
def set_units(rules: np.record, units: np.record, sums: NDArray, output: int, n_rows: int) -> None:
    pull = size = squares = curvature = top = 0.0
    for stripe in range(len(sums)):
        own = sums[stripe, output]
        pull, size, squares = pull + own[PULL], size + own[PULL_SIZE], squares + own[PULL_SQUARES]
        curvature, top = curvature + own[CURVATURE], max(top, own[TOP_CURVATURE])
    units.pull_scale = _scale_for(units.pull_room, (size + abs(pull)) / 2)
    units.curvature_scale = _scale_for(units.curvature_room, curvature)
    per_unit = units.curvature_scale * units.quantum if units.quantum else 1.0
    units.l2 = min(rules.l2 * per_unit, 1e100)
    chance = squares * units.pull_scale * units.pull_scale / ((curvature or n_rows) * per_unit)
    units.chance_gain = chance if chance < math.inf else 0.0
    units.min_curvature = min(rules.min_curvature * per_unit, _UNREACHED)
    units.surely_enough = min(rules.min_leaf * (top * per_unit + units.quantum + 2), _UNREACHED)


@pasted
def too_coarse(state: State) -> bool:
    """Whether rounding may have chosen a split, or hidden one that the tree had room for.

    Under a loss with a bounded slope, small pulls belong to rows that are already fitted, and
    count as lost only if weights may have made them small.
    """
    rules, step, bag, totals = state.rules, state.step, state.bag, state.growth.totals
    links, n_splits = state.trees.links[step.tree], state.trees.n_splits[step.tree]
    doubts, n_doubted = bag.leaf_sums[0], 0  # Those sums have been totalled.
    for node in range(2 * n_splits + 1):
        light = rules.has_faint_rows or totals[node, WEIGHT] < _LIGHT * totals[node, COUNT]
        doubted = state.growth.nodes[node].unsure and (light or rules.loss in (SQUARED, POISSON))
        if links[node] < 0:
            doubts[~links[node], COUNT], doubts[~links[node], PULL] = doubted, np.nan
            n_doubted += doubted
        elif doubted:
            return True
    # A leaf whose residuals are all equal has nothing to hide.
    n_rows = step.bag_stop - step.bag_start if n_doubted and n_splits + 1 < rules.max_leaves else 0
    for position in range(n_rows):
        row = bag.rows[step.bag_start + position] if rules.bagged else position
        leaf, residual = state.rows.leaves[step.output, row], bag.residuals[step.output, position]
        if doubts[leaf, COUNT] and abs(residual - doubts[leaf, PULL]) > 0:
            return True
        doubts[leaf, PULL] = residual
    return False


@routine
def note_falls(units: np.record, trees: Trees, tree: int, nodes: NDArray, falls: NDArray) -> int:
    """Note by how many units each leaf lowers its rows' pulls, and return the number of leaves."""
    for node in range(2 * trees.n_splits[tree] + 1):
        if trees.links[tree, node] < 0:
            leaf = nodes[node].leaf
            fall = np.int64(np.rint(trees.leaves[tree, leaf, VALUE] * units.pull_scale))
            falls[0, leaf] = falls[1, nodes[node].slot] = fall << units.pull_shift
    return trees.n_splits[tree] + 1
