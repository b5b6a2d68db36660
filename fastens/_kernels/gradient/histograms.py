"""Sums the rows of a node into histograms."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.state import (
    COLUMN_CELLS,
    MAX_PANEL_WIDTH,
    Tables,
)
from fastens._kernels.prefetch import prefetch
from fastens._kernels.tree.declare import inlined, routine

AHEAD = 24  # Rows between asking for memory and using it. Each shard has as many to spare.

_I64 = ir.IntType(64)
_ROUNDER = 1.5 * 2**52  # Adding it leaves a number's whole part in the lowest bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@intrinsic
def _add_row(_: Any, cells: Any, panel: Any, start: Any, width: Any, term: Any) -> Any:
    """`cells[j, panel.flat[start + j]] += term` for j below `width`, by a jump into unrolled code.

    A loop over the columns took half as long again.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to = context.make_array(cells)(context, builder, arguments[0])
        source = context.make_array(panel)(context, builder, arguments[1])
        start, width, term = arguments[2:]
        if context.enable_boundscheck:
            last = builder.sub(width, _I64(1))
            cgutils.do_boundscheck(context, builder, builder.add(start, last), source.nitems)
            cgutils.do_boundscheck(
                context, builder, builder.mul(last, _I64(COLUMN_CELLS)), to.nitems
            )
        codes, end = builder.gep(source.data, [start]), builder.append_basic_block()
        jump = builder.switch(width, end)
        entries = [builder.append_basic_block() for _ in range(MAX_PANEL_WIDTH)]
        for column, (entry, following) in enumerate(zip(entries, [end, *entries], strict=False)):
            jump.add_case(column + 1, entry)
            builder.position_at_end(entry)
            code = builder.zext(builder.load(builder.gep(codes, [_I64(column)])), _I64)
            cell = builder.gep(builder.gep(to.data, [code]), [_I64(column * COLUMN_CELLS)])
            builder.store(builder.add(builder.load(cell), term), cell)
            builder.branch(following)
        builder.position_at_end(end)

    return types.void(cells, panel, types.int64, types.int64, types.int64), generate


@routine
def _add_rows(
    cells: NDArray, panel: NDArray, width: int, packed: NDArray, order: NDArray, n: int
) -> None:
    stride = panel.shape[1]
    for i in range(n):
        coming = np.int64(order[unsigned(i + AHEAD)])
        prefetch(panel, coming * stride)
        prefetch(panel, coming * stride + stride - 1)
        prefetch(packed, coming)
        position = order[unsigned(i)]
        _add_row(cells, panel, np.int64(position) * stride, width, packed[position])


@routine
def sum_panel(
    tables: Tables, cells: NDArray, panel: int, node: int, side: int, shards: tuple[int, int]
) -> None:
    """Fill `cells` with a panel's histograms of some shards of a node in `order[side]`."""
    sizes, first = tables.columns[1], panel * tables.sheet.shape[2]
    width = min(tables.sheet.shape[2], len(sizes) - 1 - first)
    for plane in range(len(cells)):
        for column in range(width):
            own = cells[plane, column]
            for cell in range(sizes[first + column]):
                own[cell] = 0
        for shard in range(shards[0], shards[1]):
            start, stop = tables.shards[shard, node, 0], tables.shards[shard, node, 1]
            order, packed = tables.order[side, start:], tables.packed[plane]
            _add_rows(cells[plane], tables.sheet[panel], width, packed, order, stop - start)


@inlined
def accumulate(cells: NDArray, size: int, place: np.record, running: NDArray) -> None:
    """Take the running sums of one place of a column that has `size` cells."""
    multiplier, radix, total = place.multiplier, place.radix, 0
    if radix == size:
        for code in range(0, radix & ~3, 4):
            for lane in range(4):
                total += cells[unsigned(code + lane)]
                running[unsigned(place.base + code + lane)] = total
    for code in range(radix & ~3 if radix == size else 0, radix):
        start = code * multiplier
        while start < size:
            for cell in range(unsigned(start), unsigned(start + multiplier)):
                total += cells[cell]
            start += multiplier * radix
        running[unsigned(place.base + code)] = total


@routine
def carry_sums(running: NDArray, falls: NDArray, mask: int, start: int, stop: int) -> None:
    """Add up a range of the leaves' running sums in slot 0, less each slot's fall for each row."""
    root = running[0, 0, start:stop]
    for slot in range(len(falls)):
        own, fall = running[slot, 0, start:stop], falls[slot]
        if slot:
            for cell in range(len(root)):
                root[cell] += own[cell] - np.int64(np.uint32(own[cell] & mask)) * fall
        else:
            for cell in range(len(root)):
                root[cell] -= np.int64(np.uint32(root[cell] & mask)) * fall


@routine
def pack_rows(
    units: np.record, pulls: NDArray, curvatures: NDArray, packed: NDArray, start: int
) -> None:
    """Round a block's pulls and curvatures to whole units. No curvature is rounded to nothing."""
    n, out = len(pulls), packed[0, start:]
    pull_scale, scale = units.pull_scale, units.curvature_scale
    shift, quantum = units.pull_shift, units.quantum
    if units.n_planes == 1:  # These fit in 51 bits, where rounding by addition vectorises.
        for i in range(n):
            pull = np.float64(pulls[i] * pull_scale + _ROUNDER).view(np.int64) - _ROUNDER_BITS
            quanta = max(np.rint(curvatures[i] * scale), 1.0)
            low = np.float64(quanta * quantum + _ROUNDER).view(np.int64) - _ROUNDER_BITS
            out[i] = (pull << shift) + low + 1
    else:
        for i in range(n):
            packed[units.count_plane, start + i] = 1
            counted = units.count_plane == 0
            out[i] = (np.int64(np.rint(pulls[i] * pull_scale)) << shift) + counted
            packed[1, start + i] = max(np.int64(np.rint(curvatures[i] * scale)), 1)


@routine
def fill_sheet(
    tables: Tables, codes: NDArray, rows: NDArray, start: int, stop: int, joint: NDArray
) -> None:
    """Copy the codes of these positions to the sheet, where a row's columns lie side by side."""
    width, n = tables.sheet.shape[2], stop - start
    for column in range(tables.columns.shape[1] - 1):
        for i in range(n):
            joint[i] = 0
        for number in range(tables.columns[0, column], tables.columns[0, column + 1]):
            place = tables.places[number]
            feature = tables.features[place.feature]
            low, multiplier = np.uint8(feature.low), np.uint8(place.multiplier)
            if len(rows):
                own, drawn = codes[feature.index], rows[start:]
                for i in range(n):
                    joint[i] += (own[unsigned(drawn[i])] - low) * multiplier
            else:
                own = codes[feature.index, start:]
                for i in range(n):
                    joint[i] += (own[i] - low) * multiplier
        out, offset = tables.sheet[column // width, start:], unsigned(column % width)
        for i in range(n):
            out[i, offset] = joint[i]
