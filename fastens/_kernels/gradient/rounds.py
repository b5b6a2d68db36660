"""The leader's part in the rounds of boosting, and the kernel that every thread enters."""

import numpy as np
from numba import float64, int64
from numpy.typing import NDArray

from fastens._kernels.gradient.growth import choose, grow
from fastens._kernels.gradient.leaves import (
    enforce_directions,
    total_nodes,
    weighted_quantile,
)
from fastens._kernels.gradient.precision import note_falls, too_coarse
from fastens._kernels.gradient.state import (
    ABSOLUTE,
    HUBER,
    LOSS,
    MAX_PLANES,
    QUANTILE,
    STATE,
    VALUE,
    WEIGHT,
    Bag,
    State,
)
from fastens._kernels.gradient.tasks import (
    ASSESS,
    FILL_SHEET,
    FIND_QUANTILES,
    LEADER,
    LOCATE,
    dismiss_helpers,
    take_part,
)
from fastens._kernels.gradient.team import ARRIVED, add
from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.random import random_below, random_bits
from fastens._kernels.tree.declare import pasted, routine

_HUBER_SAMPLE = 4096  # Rows whose residuals set the width of Huber's loss.


@routine
def _open_bag(rules: np.record, step: np.record, bag: Bag, number: int) -> None:
    if rules.bagged:
        step.bag_start, step.bag_stop = bag.starts[number], bag.starts[number + 1]
        for stripe in range(bag.stripes.shape[1]):
            low, high = step.bag_start, step.bag_stop
            while low < high:
                middle = (low + high) // 2
                below = bag.rows[middle] < bag.stripes[0, stripe]
                low, high = (middle + 1, high) if below else (low, middle)
            bag.stripes[1, stripe] = low - step.bag_start


@routine
def _huber_width(rules: np.record, step: np.record, bag: Bag) -> float:
    """`objective.huber_width` of one row from each stretch of the bag."""
    n = step.bag_stop - step.bag_start
    size, total, weight = min(n, _HUBER_SAMPLE), 0.0, 0.0
    for i in range(size):
        start = i * n // size
        position = start + random_below(step.number, i, (i + 1) * n // size - start)
        bag.by_leaf[0, i] = abs(bag.residuals[0, position])
        bag.by_leaf[1, i] = bag.weights[step.bag_start + position] if len(bag.weights) else 1.0
        total, weight = total + bag.by_leaf[0, i] * bag.by_leaf[1, i], weight + bag.by_leaf[1, i]
    width = weighted_quantile(bag.by_leaf[0, :size], bag.by_leaf[1, :size], rules.quantile)
    return width if width > 0 else total / weight


@pasted
def _add_tree(state: State, directions: NDArray) -> bool:
    """Grow one tree and set its values, unless the cells prove too narrow for it."""
    rules, trees, tree, growth = state.rules, state.trees, state.step.tree, state.growth
    if not rules.follows:
        grow(state, directions)
    take_part(state, LOCATE, LEADER)
    if rules.follows:
        return True
    total_nodes(rules, trees, tree, state.bag.leaf_sums, growth)
    if state.units.n_planes < MAX_PLANES and too_coarse(state):
        return False
    if rules.loss in (ABSOLUTE, HUBER, QUANTILE):
        take_part(state, FIND_QUANTILES, LEADER)
    if rules.monotone:
        enforce_directions(trees, tree, growth, directions)
    for leaf in range(trees.n_splits[tree] + 1):
        trees.leaves[tree, leaf, VALUE] *= rules.rate
    if rules.carries:
        state.step.n_carried = note_falls(
            state.units, trees, tree, growth.nodes, state.tables.falls
        )
    return True


@routine
def _draw_features(seed: int, places: NDArray, chosen: NDArray) -> None:
    """Give the places to a round's features. Both come widest first, so each fits its place."""
    choose(seed, len(places), chosen)
    n = 0
    for feature in range(len(chosen)):
        if chosen[feature]:
            places[n].feature = feature
            n += 1


@pasted
def _lead(state: State, directions: NDArray, losses: NDArray) -> int:
    rules, step, bag, tables = state.rules, state.step, state.bag, state.tables
    n_outputs = len(state.rows.scores)
    for done in range(len(losses)):
        _open_bag(rules, step, bag, done)
        if done or step.number == 0:
            step.pending_tree = (done - 1) * n_outputs
            take_part(state, ASSESS, LEADER)
            if rules.loss == HUBER and not rules.follows:
                step.huber_width, step.pending_tree = _huber_width(rules, step, bag), -1
                take_part(state, ASSESS, LEADER)
        loss = weight = 0.0
        for stripe in range(len(bag.sums)):
            loss, weight = loss + bag.sums[stripe, 0, LOSS], weight + bag.sums[stripe, 0, WEIGHT]
        losses[done] = loss / weight
        if done == len(losses) - 1 or not (rules.follows or losses[done] <= rules.max_loss):
            return done
        seed = np.int64(random_bits(rules.seed, step.number))
        sampled = rules.bagged or len(tables.places) < len(tables.features)
        if not rules.follows and (sampled or step.number == 0):
            _draw_features(
                np.int64(random_bits(seed, n_outputs)), tables.places, state.growth.drawn
            )
            take_part(state, FILL_SHEET, LEADER)
        for output in range(n_outputs):
            step.tree, step.output = done * n_outputs + output, output
            step.seed = np.int64(random_bits(seed, output))
            if not _add_tree(state, directions):
                return done
        step.number += 1
    return 0


@kernel(STATE, reads(int64), writes(float64), _nrt=False)
def boost(state: State, directions: NDArray, losses: NDArray) -> int:
    """Run up to `len(losses) - 1` rounds, and return how many. `losses` starts before the first.

    It stops short at a loss above `max_loss`, or before a round that needs more planes. Each
    thread calls this: the first to arrive leads, and the others help it and return -1.
    """
    member = add(state.signals, ARRIVED, 1)
    if member != LEADER:
        take_part(state, ASSESS, member)
        return -1
    n_rounds = _lead(state, directions, losses)
    dismiss_helpers(state.signals)
    return n_rounds
