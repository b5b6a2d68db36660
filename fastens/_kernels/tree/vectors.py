"""Vector operations for binning features and growing trees, each with its plain Python form."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as
from fastens._kernels.tree.lanes import F64, I32, I64, Lanes, has_avx512

KEY_LANES = 16


def _emit_add_to_cell(_: Any, cells: Any, start: Any, terms: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, len(terms))
        (array,), start, step = lanes.arrays([cells], arguments), arguments[1], lanes.of(F64)(None)
        for lane, term in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            step = builder.insert_element(step, term, I32(lane))
        lanes.store(array, start, builder.fadd(lanes.load(array, start), step))

    return types.void(cells, types.int64, types.UniTuple(types.float64, len(terms))), generate


@compiled_as(_emit_add_to_cell)
def add_to_cell(cells: NDArray, start: int, terms: tuple[float, ...]) -> None:
    """Add `terms` to the cells from `start` on, in one load and one store."""
    cells[start : start + len(terms)] += terms


def _emit_rank_keys(_: Any, keys: Any, n: Any, start: Any, ranks: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, KEY_LANES)
        (source, to), (n, start) = lanes.arrays([keys, ranks], arguments[::3]), arguments[1:3]
        own = lanes.load(source, start)
        counts = cgutils.alloca_once_value(builder, own.type(None))
        with cgutils.for_range(builder, n) as loop:
            smaller = builder.icmp_signed("<", lanes.repeat(lanes.item(source, loop.index)), own)
            more = builder.zext(smaller, own.type)
            builder.store(builder.add(builder.load(counts), more), counts)
        lanes.store(to, start, builder.load(counts))

    return types.void(keys, types.int64, types.int64, ranks), generate


@compiled_as(_emit_rank_keys)
def rank_keys(keys: NDArray, n: int, start: int, ranks: NDArray) -> None:
    """Set `KEY_LANES` of `ranks` from `start` on to how many of the first n keys are smaller."""
    lanes = slice(start, start + KEY_LANES)
    ranks[lanes] = (keys[:n, None] < keys[lanes]).sum(axis=0)


def _emit_count_below(_: Any, keys: Any, start: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at_once = KEY_LANES if has_avx512() else 4  # Joining narrow masks costs more.
        lanes = Lanes(context, builder, at_once)
        (array,), (start, key), count = lanes.arrays([keys], arguments), arguments[1:], I64(0)
        for first in range(0, KEY_LANES, at_once):
            values = lanes.load(array, builder.add(start, I64(first)))
            below = builder.fcmp_ordered("<", values, lanes.repeat(key))
            count = builder.add(count, builder.ctpop(lanes.mask(below)))
        return count

    return types.int64(keys, types.int64, keys.dtype), generate


@compiled_as(_emit_count_below)
def count_below(keys: NDArray, start: int, key: float) -> int:
    """How many of the `KEY_LANES` float64 `keys` from `start` on are less than `key`."""
    return int(np.count_nonzero(keys.ravel()[start : start + KEY_LANES] < key))
