"""The leader's part in growing one tree, always at the leaf that gains most."""

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.histograms import AHEAD
from fastens._kernels.gradient.leaves import (
    bound_children,
)
from fastens._kernels.gradient.precision import set_units
from fastens._kernels.gradient.state import (
    CARRIED_ROUNDS,
    Growth,
    State,
    Tables,
    Trees,
)
from fastens._kernels.gradient.tasks import (
    DIVIDE,
    LEADER,
    PACK,
    SEARCH,
    SUM_SHARD,
    take_part,
)
from fastens._kernels.random import random_below, random_bits
from fastens._kernels.tree.declare import pasted, routine

# A gain is measured against what rounding to whole units could make of nothing.
_REAL_GAIN, _SURE_GAIN = 4.0, 256.0


@routine
def choose(seed: int, wanted: int, chosen: NDArray) -> None:
    """Mark `wanted` entries, every set of them being as likely."""
    for i in range(len(chosen)):
        left = len(chosen) - i
        chosen[i] = wanted >= left or (wanted > 0 and random_below(seed, i, left) < wanted)
        wanted -= chosen[i]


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
        choose(np.int64(random_bits(step.seed, 2 * number + 1)), wanted, growth.searched[side])


@pasted
def _examine(state: State, final: bool) -> None:
    """Sum the step's node. Unless they are `final`, propose splits for it and for its sibling."""
    rules, step, growth = state.rules, state.step, state.growth
    _prepare_search(rules, step, growth, final)
    lists = rules.by_bits and step.node > 0
    sums = rules.by_rows and (step.node > 0 or step.n_carried == 0)
    for kind in range(SUM_SHARD if lists or sums else SEARCH, SEARCH + 1):
        take_part(state, kind, LEADER)
    for side in range(1 + (step.sibling >= 0)):
        _accept_offers(state.units, growth, side, step.sibling if side else step.node)


@pasted
def grow(state: State, directions: NDArray) -> None:
    """Only the smaller child's rows are summed. The larger's histogram is what they leave over."""
    rules, step, trees, growth = state.rules, state.step, state.trees, state.growth
    scale = state.units.pull_scale
    set_units(rules, state.units, state.bag.sums, step.output, step.bag_stop - step.bag_start)
    if state.units.pull_scale != scale or step.number % CARRIED_ROUNDS == 0 or not rules.carries:
        step.n_carried = 0
    _plant(state.tables, growth, state.bag.stripes[1])
    trees.n_splits[step.tree], trees.links[step.tree, 0] = 0, ~0
    take_part(state, PACK, LEADER)
    nodes, spare = growth.nodes, len(state.tables.running) - 1  # Sums in that slot are not kept.
    small, large, n_summed, final = 0, -1, 1, False
    for n_leaves in range(1, rules.max_leaves + 1):
        for turn in range(n_summed):
            step.node, step.sibling = large if turn else small, large if n_summed == 1 else -1
            _examine(state, final)
        if n_leaves == rules.max_leaves:
            break
        parent, n_summed = _split_best(trees, step.tree, growth, directions), 0
        if parent < 0:
            break
        final = n_leaves + 1 == rules.max_leaves or nodes[parent].depth + 1 >= rules.max_depth
        if rules.by_bits or not final:
            take_part(state, DIVIDE, LEADER)
            small, large = _order_by_size(state.tables.shards, nodes, 2 * n_leaves - 1)
            nodes[small].slot, nodes[large].slot = min(n_leaves, spare), nodes[parent].slot
            if rules.carries or (not final and nodes[large].n_rows >= 2 * rules.min_leaf):
                n_summed = 1 if nodes[parent].slot < spare else 2
