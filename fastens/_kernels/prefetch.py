"""Asks the CPU for memory that a kernel will soon need."""

from typing import Any

from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as


def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        read, keep, is_data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[read.type] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, read, keep, is_data])

    return types.void(array, types.int64), generate


@compiled_as(_emit_prefetch)
def prefetch(array: NDArray, index: int) -> None:
    """Start loading `array.flat[index]` into cache. An index out of bounds is harmless."""
