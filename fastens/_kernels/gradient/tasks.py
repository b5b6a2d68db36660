"""The steps that threads share. A task is one thread's part: some stripes, a shard or columns."""

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.passes import assess, fill_stripe, find_quantiles, locate, pack_shard
from fastens._kernels.gradient.shards import divide_shard, search_columns, sum_shard
from fastens._kernels.gradient.state import (
    State,
)
from fastens._kernels.gradient.team import (
    ANNOUNCED,
    DISMISSED,
    FINISHED,
    add,
    await_change,
    claim,
    put,
)
from fastens._kernels.tree.declare import inlined, pasted, routine

# The first three use every thread, and the rest one for each shard. These are NumPy integers,
# since Numba compiles a function anew for each Python integer that it is called with.
ASSESS, LOCATE, FIND_QUANTILES, FILL_SHEET, PACK, DIVIDE, SUM_SHARD, SEARCH = np.arange(8)
LEADER = np.int64(0)


@pasted
def _perform(state: State, task: int) -> None:
    rules, step, rows, bag = state.rules, state.step, state.rows, state.bag
    tables, trees, scratch, kind = state.tables, state.trees, state.scratch, step.kind
    if kind == SEARCH:
        search_columns(rules, state.units, step, tables, state.growth, scratch, task)
    elif kind == DIVIDE:
        divide_shard(state, task)
    elif kind == SUM_SHARD:
        sum_shard(state, task)
    elif kind == PACK:
        pack_shard(
            rules, state.units, step, rows.leaves[0], bag, tables, scratch.floats[task], task
        )
    elif kind == FIND_QUANTILES:
        table = trees.leaves[step.tree, : trees.n_splits[step.tree] + 1]
        find_quantiles(rules, step, rows.leaves[0], bag, table, task)
    else:
        for stripe in range(task, len(bag.sums), _n_tasks(rules, kind)):
            if kind == ASSESS:
                assess(rules, step, rows, bag, trees, scratch.floats[task], stripe)
            elif kind == LOCATE:
                locate(rules, step, rows, bag, tables.bits, trees, scratch, task, stripe)
            else:
                fill_stripe(state, task, stripe)


@inlined
def _n_tasks(rules: np.record, kind: int) -> int:
    return rules.n_threads if kind <= FIND_QUANTILES else rules.n_shards


@routine
def take_part(state: State, kind: int, member: int) -> None:
    """As the leader, see one step of this kind done. As a helper, serve until dismissed."""
    signals, n_tasks, number = state.signals, 1, 0
    if member == LEADER:
        state.step.kind, n_tasks = kind, _n_tasks(state.rules, kind)
        if n_tasks > 1:
            number = add(signals, ANNOUNCED, 1) + 1
    task = member
    while member != LEADER or task < n_tasks:
        if member != LEADER:
            number = await_change(signals, ANNOUNCED, number)
            if number == DISMISSED:
                return
        if task == LEADER or claim(signals, task, number):
            _perform(state, task)
            if task != LEADER:
                add(signals, FINISHED, 1)
        task += member == LEADER
    finished = -1
    while n_tasks > 1 and finished < number * (n_tasks - 1):
        finished = await_change(signals, FINISHED, finished)


@inlined
def dismiss_helpers(signals: NDArray) -> None:
    put(signals, ANNOUNCED, DISMISSED)
