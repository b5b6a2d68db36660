"""Vector operations for binning features and growing trees."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastens._kernels.tree.lanes import F64, I32, Lanes

KEY_LANES = 16


@intrinsic
def add_to_cell(_: Any, cells: Any, start: Any, weight: Any, amount: Any) -> Any:
    """`cells[start : start + 4] += 1, weight, amount, 0`, in one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, 4)
        (array,), (start, weight, amount) = lanes.arrays([cells], arguments), arguments[1:]
        step = builder.insert_element(lanes.of(F64)([1.0, 0.0, 0.0, 0.0]), weight, I32(1))
        step = builder.insert_element(step, amount, I32(2))
        lanes.store(array, start, builder.fadd(lanes.load(array, start), step))

    return types.void(cells, types.int64, types.float64, types.float64), generate


@intrinsic
def count_below(_: Any, keys: Any, start: Any, key: Any) -> Any:
    """How many of the `KEY_LANES` int32 or float64 `keys` from `start` on are less than `key`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(context, builder, KEY_LANES)
        (array,), (start, key) = lanes.arrays([keys], arguments), arguments[1:]
        compare = builder.icmp_signed if key.type == I32 else builder.fcmp_ordered
        below = compare("<", lanes.load(array, start), lanes.repeat(key))
        return builder.ctpop(lanes.mask(below))

    return types.int64(keys, types.int64, keys.dtype), generate
