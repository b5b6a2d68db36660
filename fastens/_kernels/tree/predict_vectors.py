"""Vector operations for prediction, in which each lane is a row. Each has a plain Python form."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as
from fastens._kernels.tree.lanes import F32, F64, I32, I64, Lanes
from fastens._kernels.tree.step import feature_of, goes_right, left_of

ROW_LANES = 8
TILE = 8
TOP_LANES = 32  # More would gain a tenth with AVX-512, and lose as much with 128-bit vectors.
TOP_SPLITS = 7  # Three levels.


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

        at = lanes.load(ats, start)
        enters = builder.icmp_unsigned("==", at, repeated(0, "node"))
        lanes.store(ats, start, builder.select(enters, exits(0), at))

    return types.void(*kinds, types.int64), generate


@compiled_as(_emit_pass_top)
def pass_top(columns: NDArray, top: NDArray, ats: NDArray, start: int) -> None:
    """Move those of the `TOP_LANES` nodes in `ats` that are at the root of `top` to its exits.

    Every split is tested on every lane, so nothing is gathered. See `pack.TOP`.
    """
    for lane in start + np.flatnonzero(ats[start : start + TOP_LANES] == top[0].node):
        k = 0
        while k < TOP_SPLITS:
            signed = columns[top[k].feature, lane] * top[k][f"sign_{columns.dtype}"]
            k = 2 * k + (1 if signed >= top[k][f"least_{columns.dtype}"] else 2)
        ats[lane] = top[k].node


def _emit_step_down(
    _: Any, x: Any, nodes: Any, exact: Any, lefts: Any, ats: Any, rows: Any, start: Any, sizes: Any
) -> Any:
    kinds = x, nodes, exact, lefts, ats, rows

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, ROW_LANES)
        x, nodes, exact, lefts, ats, rows = lanes.arrays(kinds, arguments)
        start, one = arguments[6], lanes.repeat(I32(1))
        bits, stride = map(lanes.repeat, cgutils.unpack_tuple(builder, arguments[7]))
        at = lanes.load(ats, start)
        node = lanes.gather(nodes, at)
        link = builder.trunc(node, at.type)
        high = builder.trunc(builder.lshr(node, lanes.repeat(I64(32))), at.type)
        threshold = builder.bitcast(high, lanes.of(F32))
        flag = builder.shl(one, builder.sub(bits, one))
        feature = builder.and_(link, builder.sub(flag, one))
        value = lanes.gather(x, builder.add(lanes.load(rows, start), builder.mul(feature, stride)))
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
            lanes.store(ats, start, builder.add(child, builder.zext(where, at.type)))

        go_right(builder.fcmp_ordered(">", rounded, threshold))
        ties = lanes.mask(builder.fcmp_ordered("==", rounded, threshold))
        with builder.if_then(cgutils.is_true(builder, ties), likely=False):
            precise = builder.fpext(value, lanes.of(F64))
            go_right(builder.fcmp_ordered(">", precise, lanes.gather(exact, at)))
        with builder.if_then(cgutils.is_true(builder, lefts.nitems), likely=False):
            side = lanes.load(ats, start)
            lanes.store(ats, start, builder.add(side, lanes.gather(lefts, at)))

    return types.void(*kinds, types.int64, types.UniTuple(types.int32, 2)), generate


@compiled_as(_emit_step_down)
def step_down(
    x: NDArray,
    nodes: NDArray,
    exact: NDArray,
    lefts: NDArray,
    ats: NDArray,
    rows: NDArray,
    start: int,
    sizes: tuple[np.int32, np.int32],
) -> None:
    """Move the `ROW_LANES` nodes in `ats` from `start` on to a child each; see `pack.Forest`.

    `rows` holds the offset in x of each lane's row. `sizes` is the forest's `bits`, and the
    distance in x from one feature to the next.
    """
    bits, stride = map(int, sizes)
    for lane in range(start, start + ROW_LANES):
        at = int(ats[lane])
        value = x[rows[lane] + feature_of(nodes[at], bits) * stride]
        right = goes_right(value, x.itemsize == 2, nodes[at], at, exact, np.empty(0), bits)
        ats[lane] = left_of(nodes[at], at, lefts, bits) + right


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
