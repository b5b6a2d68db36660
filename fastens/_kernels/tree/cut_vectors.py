"""Vector operations for random cuts, in which each lane is a feature. Each has a plain Python form.

A node's rows are then read once for all of its drawn features, however few the rows are.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as
from fastens._kernels.tree.lanes import F64, I32, I64, Lanes

CUT_LANES = 8
# The rows of `marks`, which has a column a lane: the least code, the least that is not 0 less one,
# and the highest; then 1 if missing values go right, and the last code that goes left less that.
LEAST, BELOW, HIGH, SKIP, LAST = range(5)

_I16 = ir.IntType(16)


def _emit_gather_codes(_: Any, codes: Any, starts: Any, rows: Any, out: Any, marks: Any) -> Any:
    kinds = codes, starts, rows, out, marks

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, CUT_LANES)
        codes, starts, rows, out, marks = lanes.arrays(kinds, arguments)
        firsts = [lanes.item(starts, I64(lane)) for lane in range(CUT_LANES)]
        ends = [cgutils.alloca_once_value(builder, lanes.repeat(_I16(x))) for x in (-1, -1, 0)]
        with cgutils.for_range(builder, rows.nitems) as loop:
            row, own = builder.zext(lanes.item(rows, loop.index), I64), lanes.of(_I16)(None)
            for lane, first in enumerate(firsts):
                code = lanes.item(codes, builder.add(first, row))
                own = builder.insert_element(own, code, I32(lane))
            lanes.store(out, builder.mul(loop.index, I64(CUT_LANES)), own)
            below = builder.sub(own, lanes.repeat(_I16(1)))
            for end, new, beats in zip(ends, (own, below, own), "<<>", strict=True):
                old = builder.load(end)
                builder.store(builder.select(builder.icmp_unsigned(beats, new, old), new, old), end)
        for mark, end in zip((LEAST, BELOW, HIGH), ends, strict=True):
            lanes.store(marks, I64(mark * CUT_LANES), builder.load(end))

    return types.void(*kinds), generate


@compiled_as(_emit_gather_codes)
def gather_codes(
    codes: NDArray, starts: NDArray, rows: NDArray, out: NDArray, marks: NDArray
) -> None:
    """Copy these rows of the columns at `starts` to `out`, and mark each column's ends."""
    out[: len(rows)] = own = codes[starts + rows[:, None]]
    marks[LEAST], marks[BELOW], marks[HIGH] = own.min(0), (own - 1).min(0), own.max(0)


def _left_of(lanes: Lanes, builder: Any, gathered: Any, marks: Any, position: Any) -> Any:
    """In each lane, whether the row goes left."""
    skip, last = (lanes.load(marks, I64(mark * CUT_LANES)) for mark in (SKIP, LAST))
    own = lanes.load(gathered, builder.mul(position, I64(CUT_LANES)))
    return builder.icmp_unsigned("<=", builder.sub(own, skip), last)


def _added(lanes: Lanes, builder: Any, sums: Any, left: Any, amount: Any) -> Any:
    return builder.fadd(sums, builder.select(left, lanes.repeat(amount), sums.type(None)))


def _emit_sum_left(
    _: Any, gathered: Any, marks: Any, weights: Any, targets: Any, sums: Any, origin: Any
) -> Any:
    kinds = gathered, marks, weights, targets, sums

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, CUT_LANES)
        gathered, marks, weights, targets, sums = lanes.arrays(kinds, arguments)
        totals = [cgutils.alloca_once_value(builder, lanes.of(F64)(None)) for _ in range(3)]
        with cgutils.for_range(builder, weights.nitems) as loop:
            left = _left_of(lanes, builder, gathered, marks, loop.index)
            weight = lanes.item(weights, loop.index)
            deviation = builder.fsub(lanes.item(targets, loop.index), arguments[5])
            terms = F64(1), weight, builder.fmul(weight, deviation)
            for total, term in zip(totals, terms, strict=True):
                builder.store(_added(lanes, builder, builder.load(total), left, term), total)
        for number, total in enumerate(totals):
            lanes.store(sums, I64(number * CUT_LANES), builder.load(total))

    return types.void(*kinds, types.float64), generate


@compiled_as(_emit_sum_left)
def sum_left(
    gathered: NDArray,
    marks: NDArray,
    weights: NDArray,
    targets: NDArray,
    sums: NDArray,
    origin: float,
) -> None:
    """Start `sums` with the lanes' left rows, then their weights, then their weighted targets."""
    left = gathered[: len(weights)] - marks[SKIP] <= marks[LAST]
    terms = np.ones(len(weights)), weights, weights * (targets - origin)
    sums[: 3 * CUT_LANES] = (np.stack(terms) @ left).ravel()


def _emit_add_left(
    _: Any, gathered: Any, marks: Any, sums: Any, position: Any, start: Any, amount: Any
) -> Any:
    kinds = gathered, marks, sums

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, CUT_LANES)
        gathered, marks, sums = lanes.arrays(kinds, arguments)
        position, start, amount = arguments[3:]
        left = _left_of(lanes, builder, gathered, marks, position)
        lanes.store(sums, start, _added(lanes, builder, lanes.load(sums, start), left, amount))

    return types.void(*kinds, types.int64, types.int64, types.float64), generate


@compiled_as(_emit_add_left)
def add_left(
    gathered: NDArray, marks: NDArray, sums: NDArray, position: int, start: int, amount: float
) -> None:
    """Add `amount` to the sums from `start` on, in the lanes where this gathered row goes left."""
    sums[start : start + CUT_LANES] += amount * (gathered[position] - marks[SKIP] <= marks[LAST])
