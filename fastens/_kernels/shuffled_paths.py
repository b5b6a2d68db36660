"""What trees add for rows in which one group of features at a time is taken from other rows.

A shuffle changes a tree's leaf only if the row's own path tests the group and the new value goes
the other way. So each row walks a tree once, notes a *detour* wherever some repeats first leave
that path, and only the detours are walked on. A detour's repeats stay together until a node tests
their group again. All walks of a batch take each step together, which hides the latency of loads.

A walk is packed into 64 bits: its row, one bit for each of its repeats, its group and its node.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64, types, uint8, uint64
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, writes
from fastens._kernels.tree.declare import compiled_as, inlined, named, record, records
from fastens._kernels.tree.lanes import I64, Lanes
from fastens._kernels.tree.step import is_listed

REPEATS = 8  # The most in one call. Their values for a feature fill a cache line.
MOST_ROWS = 2**8
MOST_GROUPS = 2**16 - 1
LEAF = 2**31  # Marks a node's number as that of a leaf.

# Splits and leaves are numbered through all the trees. A categorical split has a threshold of NaN.
SPLIT = record(
    threshold=np.float64,
    children=np.dtype((np.uint32, 2)),  # type: ignore[arg-type]
    feature=np.uint32,
    group=np.uint16,
    missing_right=np.uint8,
)

_ROW_SHIFT, _REPEATS_SHIFT, _GROUP_SHIFT = unsigned(56), unsigned(48), unsigned(32)
_ALL_REPEATS, _GROUP, _NODE = unsigned(2**REPEATS - 1), unsigned(MOST_GROUPS), unsigned(2**32 - 1)
_ONE, _LEAF_SHIFT, _LEAF_NUMBER = unsigned(1), unsigned(31), unsigned(LEAF - 1)


class Paths(NamedTuple):
    """All the trees of an ensemble."""

    roots: NDArray[np.int64]
    splits: NDArray[Any]
    set_starts: NDArray[np.int64]  # Where each categorical split's levels start in `sets`.
    sets: NDArray[np.int32]
    values: NDArray[np.float64]  # Leaves x columns.


class Batch(NamedTuple):
    """Some rows, the room to walk them, and their results."""

    x: NDArray[np.float64]  # Rows x features.
    given: NDArray[np.float64]  # What each repeat gives them: rows x features x repeats, flat.
    walks: NDArray[np.uint64]  # Three lists: this step's walks, the next step's, and ended ones.
    strayed: NDArray[np.uint8]  # Rows x groups: the repeats that have left the row's own path.
    leaves: NDArray[np.uint64]  # Where each row's own path ends.
    own: NDArray[np.float64]  # Rows x columns.
    changes: NDArray[np.float64]  # Columns x rows x groups x repeats.


PATHS = named(
    Paths,
    roots=writes(int64),
    splits=records(SPLIT),
    set_starts=writes(int64),
    sets=writes(int32),
    values=writes(float64, 2),
)
BATCH = named(
    Batch,
    x=writes(float64, 2),
    given=writes(float64),
    walks=writes(uint64, 2),
    strayed=writes(uint8, 2),
    leaves=writes(uint64),
    own=writes(float64, 2),
    changes=writes(float64, 4),
)


def _emit_compare(_: Any, values: Any, start: Any, threshold: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(context, builder, REPEATS)
        run = lanes.load(lanes.arrays([values], arguments)[0], arguments[1])
        above = builder.fcmp_ordered(">", run, lanes.repeat(arguments[2]))
        masks = lanes.mask(above), lanes.mask(builder.fcmp_unordered("uno", run, run))
        return context.make_tuple(builder, signature.return_type, masks)

    return types.UniTuple(uint64, 2)(values, uint64, float64), generate


@compiled_as(_emit_compare)
def _compare(values: NDArray, start: int, threshold: float) -> tuple[np.uint64, np.uint64]:
    """Bits for those of the `REPEATS` values from `start` that pass the threshold, and are NaN."""
    run, bits = values[start : start + REPEATS], 1 << np.arange(REPEATS)
    return unsigned(bits @ (run > threshold)), unsigned(bits @ np.isnan(run))


def _emit_add_to_repeats(_: Any, sums: Any, repeats: Any, term: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, (repeats, term) = Lanes(context, builder, REPEATS), arguments[1:]
        (array,), terms = lanes.arrays([sums], arguments), lanes.repeat(term)
        bits = builder.and_(lanes.repeat(repeats), lanes.of(I64)([1 << k for k in range(REPEATS)]))
        chosen = builder.icmp_unsigned("!=", bits, bits.type(None))
        terms = builder.select(chosen, terms, terms.type(None))
        lanes.store(array, I64(0), builder.fadd(lanes.load(array, I64(0)), terms))

    return types.void(sums, uint64, float64), generate


@compiled_as(_emit_add_to_repeats)
def _add_to_repeats(sums: NDArray, repeats: np.uint64, term: float) -> None:
    """Add `term` to those of the `REPEATS` sums whose bit is set."""
    sums += term * (int(repeats) >> np.arange(REPEATS) & 1)


@inlined
def _side(paths: Paths, node: np.uint64, value: float) -> np.uint64:
    """0 for left and 1 for right."""
    split = paths.splits[node]
    right, left = value > split.threshold, value <= split.threshold
    if right | left:
        return unsigned(right)
    if value != value:
        return unsigned(split.missing_right)
    return unsigned(not is_listed(paths.sets, paths.set_starts[node], value, np.bool_(False)))


@inlined
def _repeats_going_right(paths: Paths, node: np.uint64, batch: Batch, row: np.uint64) -> np.uint64:
    split = paths.splits[node]
    start = (row * unsigned(batch.x.shape[1]) + split.feature) * unsigned(REPEATS)
    right, missing = _compare(batch.given, start, split.threshold)
    if split.threshold != split.threshold:
        for repeat in range(unsigned(REPEATS)):
            level = batch.given[start + repeat]
            listed = is_listed(paths.sets, paths.set_starts[node], level, np.bool_(False))
            right |= unsigned(not listed) << repeat
        right &= ~missing
    return right | missing * split.missing_right


@inlined
def _find_detours(paths: Paths, root: int, batch: Batch) -> np.uint64:
    """Walk each row's own path, put the detours in the first list, and return their number."""
    detours, own = batch.walks[0], batch.walks[1]
    n_own, n_detours = unsigned(len(batch.x)), unsigned(0)
    for row in range(n_own):
        own[row] = row << _ROW_SHIFT | unsigned(root)
    while n_own:
        n_steps, n_own = n_own, unsigned(0)
        for i in range(n_steps):
            row, node = own[i] >> _ROW_SHIFT, own[i] & _NODE
            split = paths.splits[node]
            side, group = _side(paths, node, batch.x[row, split.feature]), unsigned(split.group)
            child, other = unsigned(split.children[side]), unsigned(split.children[side ^ _ONE])
            strays = _repeats_going_right(paths, node, batch, row) ^ side * _ALL_REPEATS
            strays &= ~unsigned(batch.strayed[row, group])
            batch.strayed[row, group] |= strays
            walk = row << _ROW_SHIFT
            detours[n_detours] = walk | strays << _REPEATS_SHIFT | group << _GROUP_SHIFT | other
            n_detours += unsigned(strays != 0)
            batch.leaves[row], own[n_own] = child & _LEAF_NUMBER, walk | child
            n_own += child >> _LEAF_SHIFT ^ _ONE
    return n_detours


@inlined
def _sort_out(walk: np.uint64, going: NDArray, ended: NDArray, counts: Any) -> Any:
    """Add the walk to one of two lists, without a branch, and return their new lengths."""
    n_going, n_ended = counts
    going[n_going] = ended[n_ended] = walk
    at_leaf = walk >> _LEAF_SHIFT & _ONE
    return n_going + (at_leaf ^ _ONE), n_ended + at_leaf


@inlined
def _finish_detours(paths: Paths, n_detours: np.uint64, batch: Batch) -> np.uint64:
    """Walk the detours to their leaves, put them in the last list, and return their number."""
    now, going, ended = batch.walks[0], batch.walks[1], batch.walks[2]
    counts = unsigned(0), unsigned(0)
    for i in range(n_detours):
        counts = _sort_out(now[i], going, ended, counts)
    while counts[0]:
        now, going, n_steps, counts = going, now, counts[0], (unsigned(0), counts[1])
        for i in range(n_steps):
            row, node = now[i] >> _ROW_SHIFT, now[i] & _NODE
            split, walk = paths.splits[node], now[i] ^ node
            if unsigned(split.group) != walk >> _GROUP_SHIFT & _GROUP:
                side = _side(paths, node, batch.x[row, split.feature])
            else:
                repeats = walk & _ALL_REPEATS << _REPEATS_SHIFT
                right = repeats & _repeats_going_right(paths, node, batch, row) << _REPEATS_SHIFT
                side = unsigned(right == repeats)
                if right and not side:
                    parted = walk ^ repeats | right | unsigned(split.children[1])
                    walk, counts = walk ^ right, _sort_out(parted, going, ended, counts)
            counts = _sort_out(walk | unsigned(split.children[side]), going, ended, counts)
    return counts[1]


@inlined
def _add_leaves(values: NDArray, n_ended: np.uint64, batch: Batch) -> None:
    for column in range(unsigned(values.shape[1])):
        for row in range(len(batch.x)):
            batch.own[row, column] += values[batch.leaves[row], column]
        for i in range(n_ended):
            walk = batch.walks[2, i]
            row, repeats = walk >> _ROW_SHIFT, walk >> _REPEATS_SHIFT & _ALL_REPEATS
            change = values[walk & _LEAF_NUMBER, column] - values[batch.leaves[row], column]
            sums = batch.changes[column, row, walk >> _GROUP_SHIFT & _GROUP]
            _add_to_repeats(sums, repeats, change)


@kernel(PATHS, int64, BATCH, _nrt=False)
def add_shuffled_leaves(paths: Paths, n_repeats: int, batch: Batch) -> None:
    """Add to `batch.own` each row's own leaves, and to `batch.changes` what each shuffle changes.

    Features that are not shuffled belong to the last group of `batch.strayed`.
    """
    for root in paths.roots:
        # Repeats that do not exist count as gone already, and so start no detour.
        batch.strayed[:] = 2**REPEATS - (1 << n_repeats)
        batch.strayed[:, -1] = 2**REPEATS - 1
        n_ended = _finish_detours(paths, _find_detours(paths, root, batch), batch)
        _add_leaves(paths.values, n_ended, batch)
