"""Vector operations for prediction, in which each lane is a row. Each has a plain Python form."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as, inlined, signed
from fastens._kernels.tree.lanes import F32, F64, I32, I64, Lanes
from fastens._kernels.tree.step import feature_of, goes_right, is_listed, left_of

ROW_LANES = 8
TILE = 8
TOP_LANES = 32  # More would gain a tenth with AVX-512, and lose as much with 128-bit vectors.
TOP_LEVELS = 3  # A fourth gains little on deep trees, and slows shallow ones by a third.
TOP_SPLITS = 2**TOP_LEVELS - 1
# The rows of `work` that a step uses. For each lane: the node that it is at, its row's offset in x,
# the two halves of that node, and the place in x of the value that the node tests. The last row
# lists the lanes that are at a categorical split.
AT, OFFSET, LOW_HALF, HIGH_HALF, PLACE, AT_A_SET = range(6)
STEP_ROWS = AT_A_SET + 1

# Thresholds, as the bits that the high half of a node holds.
_INFINITY, _MINUS_INFINITY, _ONE_HALF = 0x7F800000, 0xFF800000, 0x3F000000


def _emit_copy_tile(_: Any, X: Any, columns: Any, row: Any, feature: Any, c_order: Any) -> Any:
    kinds = X, columns

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, TILE)
        (X, columns), (row, feature, c_order) = lanes.arrays(kinds, arguments), arguments[2:]
        rows, features = ([builder.add(at, I64(k)) for k in range(TILE)] for at in (row, feature))
        stride, half = builder.extract_value(columns.shape, 1), TILE // 2
        zips = [
            lanes.of(I32)([start + k // 2 + k % 2 * TILE for k in range(TILE)])
            for start in (0, half)
        ]

        def store(runs: list[Any]) -> None:
            for column, run in zip(features, runs, strict=True):
                lanes.store(columns, builder.add(builder.mul(column, stride), row), run)

        with builder.if_else(c_order) as (by_rows, by_columns):
            with by_rows:
                runs = [lanes.load_run(X, at, feature) for at in rows]
                for _ in range(half.bit_length()):  # So many perfect shuffles transpose.
                    runs = [
                        builder.shuffle_vector(runs[k], runs[k + half], order)
                        for k in range(half)
                        for order in zips
                    ]
                store(runs)
            with by_columns:
                store([lanes.load_run(X, row, at) for at in features])

    return types.void(*kinds, types.int64, types.int64, types.boolean), generate


@compiled_as(_emit_copy_tile)
def copy_tile(X: NDArray, columns: NDArray, row: int, feature: int, c_order: bool) -> None:
    """Copy the `TILE` x `TILE` values from `X[row, feature]` on to `columns[feature, row]` on.

    X's rows must be contiguous if `c_order`, and otherwise its columns.
    """
    rows, features = slice(row, row + TILE), slice(feature, feature + TILE)
    columns[features, rows] = X[rows, features].T


def _emit_pass_top(_: Any, columns: Any, top: Any, ats: Any, start: Any) -> Any:
    kinds = columns, top, ats

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, TOP_LANES)
        (columns, top, ats), start = lanes.arrays(kinds, arguments), arguments[3]
        real, record = kinds[0].dtype, kinds[1].dtype
        stride = builder.extract_value(columns.shape, 1)

        def repeated(slot: int, name: str) -> Any:
            return lanes.repeat(lanes.field(top, record, slot, name))

        def exits(slot: int) -> Any:
            if slot >= TOP_SPLITS:
                return repeated(slot, "node")
            feature = builder.zext(lanes.field(top, record, slot, "feature"), I64)
            values = lanes.load(columns, builder.add(builder.mul(feature, stride), start))
            signed = builder.fmul(values, repeated(slot, f"sign_{real}"))
            passes = builder.fcmp_ordered(">=", signed, repeated(slot, f"least_{real}"))
            return builder.select(passes, exits(2 * slot + 1), exits(2 * slot + 2))

        lanes.store(ats, start, exits(0))

    return types.void(*kinds, types.int64), generate


@compiled_as(_emit_pass_top)
def pass_top(columns: NDArray, top: NDArray, ats: NDArray, start: int) -> None:
    """Set `TOP_LANES` of `ats` to the nodes at which their rows leave a tree's top.

    Every split is tested on every lane, so nothing is gathered. See `pack.TOP`.
    """
    for lane in range(start, start + TOP_LANES):
        k = 0
        while k < TOP_SPLITS:
            signed = columns[top[k].feature, lane] * top[k][f"sign_{columns.dtype}"]
            k = 2 * k + (1 if signed >= top[k][f"least_{columns.dtype}"] else 2)
        ats[lane] = top[k].node


def _work_rows(builder: Any, work: Any, start: Any) -> Any:
    """Gives the place in `work` of a row's lane `start`."""
    width = builder.extract_value(work.shape, 1)
    return lambda row: builder.add(builder.mul(I64(row), width), start)


def _emit_read_nodes(_: Any, nodes: Any, work: Any, start: Any, bits: Any, stride: Any) -> Any:
    kinds = nodes, work

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, ROW_LANES)
        (nodes, work), (start, bits, stride) = lanes.arrays(kinds, arguments), arguments[2:]
        row, one = _work_rows(builder, work, start), I32(1)
        node = lanes.gather(nodes, lanes.load(work, row(AT)))
        link = builder.trunc(node, lanes.of(I32))
        high = builder.trunc(builder.lshr(node, lanes.repeat(I64(32))), link.type)
        mask = builder.sub(builder.shl(one, builder.sub(bits, one)), one)
        column = builder.mul(builder.and_(link, lanes.repeat(mask)), lanes.repeat(stride))
        lanes.store(work, row(PLACE), builder.add(lanes.load(work, row(OFFSET)), column))
        lanes.store(work, row(LOW_HALF), link)
        lanes.store(work, row(HIGH_HALF), high)

    return types.void(*kinds, types.int64, types.int32, types.int32), generate


@compiled_as(_emit_read_nodes)
def read_nodes(nodes: NDArray, work: NDArray, start: int, bits: int, stride: int) -> None:
    """Note the nodes of `ROW_LANES` lanes, and where in x their values are; see `pack.Forest`.

    `stride` is the distance in x from one feature to the next.
    """
    for lane in range(start, start + ROW_LANES):
        node = nodes[work[AT, lane]]
        work[HIGH_HALF, lane], work[LOW_HALF, lane] = divmod(int(node), 2**32)
        work[PLACE, lane] = work[OFFSET, lane] + feature_of(node, int(bits)) * int(stride)


def _emit_step_down(
    _: Any, x: Any, exact: Any, lefts: Any, work: Any, start: Any, bits: Any
) -> Any:
    kinds = x, exact, lefts, work

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, ROW_LANES)
        x, exact, lefts, work = lanes.arrays(kinds, arguments)
        row, bits = _work_rows(builder, work, arguments[4]), lanes.repeat(arguments[5])
        at, link, high, place = (lanes.load(work, row(k)) for k in (AT, LOW_HALF, HIGH_HALF, PLACE))
        threshold, one = builder.bitcast(high, lanes.of(F32)), lanes.repeat(I32(1))
        flag, value = builder.shl(one, builder.sub(bits, one)), lanes.gather(x, place)
        if kinds[0].dtype == types.uint16:
            value = builder.sitofp(builder.zext(value, at.type), threshold.type)
            rounded, missing = value, builder.fcmp_ordered("==", value, value.type(None))
        else:
            rounded = builder.fptrunc(value, threshold.type)
            missing = builder.fcmp_unordered("uno", rounded, rounded)
        flagged = builder.icmp_unsigned("!=", builder.and_(link, flag), at.type(None))
        missing_right = builder.and_(missing, flagged)
        child = builder.add(builder.lshr(link, bits), builder.zext(missing_right, at.type))

        def go_right(where: Any) -> None:
            lanes.store(work, row(AT), builder.add(child, builder.zext(where, at.type)))

        above, ties = (builder.fcmp_ordered(test, rounded, threshold) for test in (">", "=="))
        go_right(above)
        with builder.if_then(cgutils.is_true(builder, lanes.mask(ties)), likely=False):
            precise = builder.fpext(value, lanes.of(F64))
            beyond = builder.fcmp_ordered(">", precise, lanes.gather(exact, at))
            go_right(builder.select(ties, beyond, above))
        with builder.if_then(cgutils.is_true(builder, lefts.nitems), likely=False):
            side = lanes.load(work, row(AT))
            lanes.store(work, row(AT), builder.add(side, lanes.gather(lefts, at)))

    return types.void(*kinds, types.int64, types.int32), generate


@compiled_as(_emit_step_down)
def step_down(
    x: NDArray, exact: NDArray, lefts: NDArray, work: NDArray, start: int, bits: int
) -> None:
    """Move `ROW_LANES` lanes, whose nodes have been read, to a child each."""
    for lane in range(start, start + ROW_LANES):
        at, value = int(work[AT, lane]), x[work[PLACE, lane]]
        node = np.uint64(int(work[HIGH_HALF, lane]) << 32 | int(work[LOW_HALF, lane]))
        right = goes_right(value, x.itemsize == 2, node, at, exact, np.empty(0), int(bits))
        work[AT, lane] = left_of(node, at, lefts, int(bits)) + right


@inlined
def _look_up_levels(x: NDArray, exact: NDArray, sets: NDArray, work: NDArray, n: int) -> None:
    """Give each lane at a categorical split a threshold that sends its level the right way."""
    thresholds, lanes, n_lanes = work[HIGH_HALF], work[AT_A_SET], unsigned(0)
    for lane in range((n + ROW_LANES - 1) & -ROW_LANES):  # The last vector's spare lanes step too.
        lanes[n_lanes] = lane
        n_lanes += unsigned(np.isnan(np.uint32(thresholds[lane]).view(np.float32)))
    coded = x.itemsize == 2
    below_all = _ONE_HALF if coded else _MINUS_INFINITY  # Code 0 is missing, and must not pass it.
    for k in range(n_lanes):
        lane = lanes[k]
        left = is_listed(sets, signed(exact[work[AT, lane]]), x[work[PLACE, lane]], coded)
        thresholds[lane] = below_all + left * (_INFINITY - below_all)


@inlined
def step_lanes(
    x: NDArray,
    stride: int,
    nodes: NDArray,
    exact: NDArray,
    lefts: NDArray,
    sets: NDArray | None,
    bits: int,
    work: NDArray,
    n: int,
) -> None:
    """Move n lanes down a level. In short loops, the CPU overlaps more of their loads."""
    for lane in range(0, n, ROW_LANES):
        read_nodes(nodes, work, lane, np.int32(bits), np.int32(stride))
    if sets is not None:
        _look_up_levels(x, exact, sets, work, n)
    for lane in range(0, n, ROW_LANES):
        step_down(x, exact, lefts, work, lane, np.int32(bits))


def _emit_add_pair(_: Any, sums: Any, start: Any, terms: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, 2)
        (to, of), (start, first) = lanes.arrays([sums, terms], arguments[::2]), arguments[1::2]
        lanes.store(to, start, builder.fadd(lanes.load(to, start), lanes.load(of, first)))

    return types.void(sums, types.int64, terms, types.int64), generate


@compiled_as(_emit_add_pair)
def add_pair(sums: NDArray, start: int, terms: NDArray, first: int) -> None:
    """`sums.flat[start : start + 2] += terms.flat[first : first + 2]`."""
    sums.ravel()[start : start + 2] += terms.ravel()[first : first + 2]
