"""Two vector operations that LLVM does not find by itself. It lowers them for any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


def _pointer(context: Any, builder: Any, kind: Any, value: Any, start: Any, vector: Any) -> Any:
    """The address of the `vector` at `start` in a flat array, checked if Numba checks bounds."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in start, builder.add(start, start.type(vector.count - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@intrinsic
def add_to_cell(_: Any, cells: Any, start: Any, weight: Any, amount: Any) -> Any:
    """`cells[start : start + 4] += 1, weight, amount, 0`, in one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        address = _pointer(context, builder, cells, arguments[0], arguments[1], vector)
        step = ir.Constant(vector, [1.0, 0.0, 0.0, 0.0])
        for lane in 1, 2:
            step = builder.insert_element(step, arguments[lane + 1], ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), step), address, align=8)

    return types.void(cells, types.intp, types.float64, types.float64), generate


@intrinsic
def count_below(_: Any, keys: Any, start: Any, key: Any) -> Any:
    """How many of the `LANES` int32 `keys` from `start` on are less than `key`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        vector = ir.VectorType(word, LANES)
        address = _pointer(context, builder, keys, arguments[0], arguments[1], vector)
        zeros = ir.Constant(vector, None)
        first_lane = builder.insert_element(zeros, arguments[2], word(0))
        every_lane = builder.shuffle_vector(first_lane, zeros, zeros)
        below = builder.icmp_signed("<", builder.load(address, align=4), every_lane)
        mask = builder.bitcast(below, ir.IntType(LANES))
        return builder.ctpop(builder.zext(mask, ir.IntType(64)))

    return types.uint64(keys, types.intp, types.int32), generate
