"""The leader's part: the rounds of boosting, and the best-first growth of each tree."""

import math

import numpy as np
from numba import float64, int64
from numpy.typing import NDArray

from fastens._kernels.gradient.histograms import AHEAD
from fastens._kernels.gradient.leaves import (
    bound_children,
    enforce_directions,
    total_nodes,
    weighted_quantile,
)
from fastens._kernels.gradient.state import (
    ABSOLUTE,
    CARRIED_ROUNDS,
    COUNT,
    CURVATURE,
    HUBER,
    LOSS,
    MAX_PLANES,
    POISSON,
    PULL,
    PULL_SIZE,
    QUANTILE,
    SQUARED,
    STATE,
    TOP_CURVATURE,
    VALUE,
    WEIGHT,
    Bag,
    Growth,
    State,
    Tables,
    Trees,
)
from fastens._kernels.gradient.tasks import (
    ASSESS,
    DIVIDE,
    FILL_SHEET,
    FIND_QUANTILES,
    LEADER,
    LOCATE,
    PACK,
    SEARCH,
    SUM_SHARD,
    dismiss_helpers,
    take_part,
)
from fastens._kernels.gradient.team import ARRIVED, add
from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.random import random_below, random_bits
from fastens._kernels.tree.declare import pasted, routine

_UNREACHED = 1.5 * 2.0**62  # By any sum of curvatures.
_HUBER_SAMPLE = 4096  # Rows whose residuals set the width of Huber's loss.
# A gain is measured against what rounding to whole units could make of nothing.
_REAL_GAIN, _SURE_GAIN = 4.0, 256.0
_LIGHT = 1 / 16  # A mean weight, where that of all rows is 1.


@routine
def _choose(seed: int, wanted: int, chosen: NDArray) -> None:
    """Mark `wanted` entries, every set of them being as likely."""
    for i in range(len(chosen)):
        left = len(chosen) - i
        chosen[i] = wanted >= left or (wanted > 0 and random_below(seed, i, left) < wanted)
        wanted -= chosen[i]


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
    """A quantile of the residuals' sizes, among one row from each stretch of the bag."""
    n = step.bag_stop - step.bag_start
    size = min(n, _HUBER_SAMPLE)
    for i in range(size):
        start = i * n // size
        position = start + random_below(step.round, i, (i + 1) * n // size - start)
        bag.by_leaf[0, i] = abs(bag.residuals[0, position])
        bag.by_leaf[1, i] = bag.weights[step.bag_start + position] if len(bag.weights) else 1.0
    return weighted_quantile(bag.by_leaf[0, :size], bag.by_leaf[1, :size], rules.quantile)


@routine
def _scale_for(room: float, total: float) -> float:
    """The largest power of two that keeps `total` within `room`."""
    return 2.0 ** math.floor(min(max(math.log2(room / total), -900.0), 900.0)) if total else 1.0


@routine
def _set_units(rules: np.record, units: np.record, sums: NDArray, output: int) -> None:
    pull = size = curvature = top = 0.0
    for stripe in range(len(sums)):
        own = sums[stripe, output]
        pull, size = pull + own[PULL], size + own[PULL_SIZE]
        curvature, top = curvature + own[CURVATURE], max(top, own[TOP_CURVATURE])
    units.pull_scale = _scale_for(units.pull_room, (size + abs(pull)) / 2)
    units.curvature_scale = _scale_for(units.curvature_room, curvature)
    per_unit = units.curvature_scale * units.quantum if units.quantum else 1.0
    units.l2 = min(rules.l2 * per_unit, 1e100)
    units.min_curvature = min(rules.min_curvature * per_unit, _UNREACHED)
    units.surely_enough = min(rules.min_leaf * (top * per_unit + units.quantum + 2), _UNREACHED)


@routine
def _plant(tables: Tables, growth: Growth, stripes: NDArray) -> None:
    """Make the root, with a range of `order` for each shard."""
    n_shards, end = len(tables.shards), 0
    for shard in range(n_shards):
        tables.shards[shard, 0, 0] = end + shard * AHEAD
        for stripe in range(shard, len(stripes) - 1, n_shards):
            end += stripes[stripe + 1] - stripes[stripe]
        tables.shards[shard, 0, 1] = end + shard * AHEAD
    root = growth.nodes[0]
    root.depth, root.slot, root.leaf, root.n_rows, root.unsure = 0, 0, 0, end, False
    root.lowest, root.highest, growth.proposals[0].gain = -np.inf, np.inf, 0.0


@routine
def _accept_offers(units: np.record, growth: Growth, side: int, number: int) -> None:
    """Make the tasks' best offer a node's proposal, unless rounding could explain its gain."""
    best, node = growth.offers[0, side], growth.nodes[number]
    for task in range(1, len(growth.offers)):
        offer = growth.offers[task, side]
        if offer.gain > best.gain or (offer.gain == best.gain and offer.feature < best.feature):
            best = offer
    if best.gain > -np.inf:
        value = best.pull / (best.curvature + units.l2)
        noise = (1 + (value * units.quantum) ** 2) * node.n_rows / (best.curvature + units.l2)
        noise += 1e-18 * value * best.pull
        node.unsure = abs(best.gain) < _SURE_GAIN * noise
        if best.gain > _REAL_GAIN * noise:
            growth.proposals[number] = best


@routine
def _split_best(trees: Trees, tree: int, growth: Growth, directions: NDArray) -> int:
    """Split the leaf with the greatest gain. Returns its node, or -1 if no leaf has any."""
    number, nodes, links = trees.n_splits[tree], growth.nodes, trees.links[tree]
    parent, gain = -1, 0.0
    for node in range(2 * number + 1):
        if growth.proposals[node].gain > gain:
            parent, gain = node, growth.proposals[node].gain
    if parent >= 0:
        trees.splits[tree, number] = growth.proposals[parent]
        split, left = trees.splits[tree, number], 2 * number + 1
        split.node, split.leaf, links[parent] = parent, nodes[parent].leaf, number
        growth.proposals[parent].gain, trees.n_splits[tree] = 0.0, number + 1
        for child in range(left, left + 2):
            node = nodes[child]
            node.leaf = split.leaf if child == left else number + 1
            node.depth, node.slot, node.unsure = nodes[parent].depth + 1, -1, False
            links[child], growth.proposals[child].gain = ~node.leaf, 0.0
        bound_children(nodes, parent, left, directions[split.feature], split.middle)
    return parent


@routine
def _order_by_size(shards: NDArray, nodes: NDArray, left: int) -> tuple[int, int]:
    """Count the rows of two siblings, and return the smaller first."""
    for child in range(left, left + 2):
        nodes[child].n_rows = 0
        for shard in range(len(shards)):
            nodes[child].n_rows += shards[shard, child, 1] - shards[shard, child, 0]
    return (left, left + 1) if nodes[left].n_rows <= nodes[left + 1].n_rows else (left + 1, left)


@routine
def _prepare_search(rules: np.record, step: np.record, growth: Growth, final: bool) -> None:
    """Draw the features and the seed of the step's node and its sibling."""
    for side in range(1 + (step.sibling >= 0)):
        number = step.sibling if side else step.node
        node = growth.nodes[number]
        node.seed = np.int64(random_bits(step.seed, 2 * number))
        wanted = rules.split_features * (node.n_rows >= 2 * rules.min_leaf and not final)
        _choose(np.int64(random_bits(step.seed, 2 * number + 1)), wanted, growth.searched[side])


@pasted
def _grow(state: State, directions: NDArray) -> None:
    """Only the smaller child's rows are summed. The larger's histogram is what they leave over."""
    rules, step, trees, growth = state.rules, state.step, state.trees, state.growth
    scale = state.units.pull_scale
    _set_units(rules, state.units, state.bag.sums, step.output)
    if state.units.pull_scale != scale or step.round % CARRIED_ROUNDS == 0 or not rules.carries:
        step.n_carried = 0
    _plant(state.tables, growth, state.bag.stripes[1])
    trees.n_splits[step.tree], trees.links[step.tree, 0] = 0, ~0
    take_part(state, PACK, LEADER)
    nodes, spare = growth.nodes, len(state.tables.running) - 1  # Sums in that slot are not kept.
    small, large, n_summed, final = 0, -1, 1, False
    for n_leaves in range(1, rules.max_leaves + 1):
        for turn in range(n_summed):
            step.node, step.sibling = large if turn else small, large if n_summed == 1 else -1
            _prepare_search(rules, step, growth, final)
            by_shard = (
                rules.by_rows or rules.by_bits
                if step.node
                else rules.by_rows and not step.n_carried
            )
            for kind in range(SUM_SHARD if by_shard else SEARCH, SEARCH + 1):
                take_part(state, kind, LEADER)
            for side in range(1 + (step.sibling >= 0)):
                _accept_offers(state.units, growth, side, step.sibling if side else step.node)
        parent = (
            _split_best(trees, step.tree, growth, directions) if n_leaves < rules.max_leaves else -1
        )
        if parent < 0:
            break
        final, n_summed = (
            n_leaves + 1 == rules.max_leaves or nodes[parent].depth + 1 >= rules.max_depth,
            0,
        )
        if rules.by_bits or not final:
            take_part(state, DIVIDE, LEADER)
            small, large = _order_by_size(state.tables.shards, nodes, 2 * n_leaves - 1)
            nodes[small].slot, nodes[large].slot = min(n_leaves, spare), nodes[parent].slot
            if rules.carries or (not final and nodes[large].n_rows >= 2 * rules.min_leaf):
                n_summed = 1 if nodes[parent].slot < spare else 2


@pasted
def _too_coarse(state: State) -> bool:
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
def _note_falls(units: np.record, trees: Trees, tree: int, nodes: NDArray, falls: NDArray) -> int:
    """Note by how many units each leaf lowers its rows' pulls, and return the number of leaves."""
    for node in range(2 * trees.n_splits[tree] + 1):
        if trees.links[tree, node] < 0:
            leaf = nodes[node].leaf
            fall = np.int64(np.rint(trees.leaves[tree, leaf, VALUE] * units.pull_scale))
            falls[0, leaf] = falls[1, nodes[node].slot] = fall << units.pull_shift
    return trees.n_splits[tree] + 1


@pasted
def _add_tree(state: State, directions: NDArray) -> bool:
    """Grow one tree and set its values, unless the cells prove too narrow for it."""
    rules, trees, tree, growth = state.rules, state.trees, state.step.tree, state.growth
    if not rules.follows:
        _grow(state, directions)
    take_part(state, LOCATE, LEADER)
    if rules.follows:
        return True
    total_nodes(rules, trees, tree, state.bag.leaf_sums, growth)
    if state.units.n_planes < MAX_PLANES and _too_coarse(state):
        return False
    if rules.loss in (ABSOLUTE, HUBER, QUANTILE):
        take_part(state, FIND_QUANTILES, LEADER)
    if rules.monotone:
        enforce_directions(trees, tree, growth, directions)
    for leaf in range(trees.n_splits[tree] + 1):
        trees.leaves[tree, leaf, VALUE] *= rules.rate
    if rules.carries:
        state.step.n_carried = _note_falls(
            state.units, trees, tree, growth.nodes, state.tables.falls
        )
    return True


@routine
def _draw_features(seed: int, places: NDArray, chosen: NDArray) -> None:
    """Give the places to a round's features. Both come widest first, so each fits its place."""
    _choose(seed, len(places), chosen)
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
        if done or step.round == 0:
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
        seed = np.int64(random_bits(rules.seed, step.round))
        sampled = rules.bagged or len(tables.places) < len(tables.features)
        if not rules.follows and (sampled or step.round == 0):
            _draw_features(
                np.int64(random_bits(seed, n_outputs)), tables.places, state.growth.drawn
            )
            take_part(state, FILL_SHEET, LEADER)
        for output in range(n_outputs):
            step.tree, step.output = done * n_outputs + output, output
            step.seed = np.int64(random_bits(seed, output))
            if not _add_tree(state, directions):
                return done
        step.round += 1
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
