"""Sums the rows of a node into histograms."""

import sys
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

AHEAD = 48  # Rows between asking for memory and using it. Each shard has as many to spare.

_MAX_STRIP = MAX_PANEL_WIDTH // 2  # Columns whose histograms stay in the fastest cache together.
_CHUNK_ROWS = 2048  # They stay in the next cache from one strip to the next.
_WORD_CODES = 4
_I64 = ir.IntType(64)
_ROUNDER = 1.5 * 2**52  # Adding it leaves a number's whole part in the lowest bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


def _emit_pair(builder: Any, cells: Any, rows: list[tuple[Any, Any]], width: int) -> None:
    """Add each row's term to the cells of its codes, which are read a word at a time."""
    for first in range(0, width, _WORD_CODES):
        n_codes = min(_WORD_CODES, width - first)
        kind = ir.IntType(8 * n_codes).as_pointer()
        starts = (builder.bitcast(builder.gep(codes, [_I64(first)]), kind) for codes, _ in rows)
        words = [builder.zext(builder.load(start, align=1), _I64) for start in starts]
        for k in range(n_codes):
            for word, (_, term) in zip(words, rows, strict=True):
                shift = 8 * (k if sys.byteorder == "little" else n_codes - 1 - k)
                code = builder.and_(builder.lshr(word, _I64(shift)), _I64(255))
                cell = builder.gep(builder.gep(cells, [code]), [_I64((first + k) * COLUMN_CELLS)])
                builder.store(builder.add(builder.load(cell), term), cell)


@intrinsic
def _add_pair(_: Any, cells: Any, panel: Any, width: Any, starts: Any, terms: Any) -> Any:
    """`cells[j, panel.flat[start + j]] += term` for j below `width`, and for each of two rows.

    It jumps to code that is unrolled for that width.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to = context.make_array(cells)(context, builder, arguments[0])
        source = context.make_array(panel)(context, builder, arguments[1])
        starts, terms = (cgutils.unpack_tuple(builder, pair) for pair in arguments[3:])
        if context.enable_boundscheck:
            last = builder.sub(arguments[2], _I64(1))
            cgutils.do_boundscheck(context, builder, last, builder.extract_value(to.shape, 0))
            for start in starts:
                cgutils.do_boundscheck(context, builder, builder.add(start, last), source.nitems)
        rows = [(builder.gep(source.data, [s]), t) for s, t in zip(starts, terms, strict=True)]
        end = builder.append_basic_block()
        jump = builder.switch(arguments[2], end)
        for width in range(1, _MAX_STRIP + 1):
            jump.add_case(width, block := builder.append_basic_block())
            builder.position_at_end(block)
            _emit_pair(builder, to.data, rows, width)
            builder.branch(end)
        builder.position_at_end(end)

    pair = types.UniTuple(types.int64, 2)
    return types.void(cells, panel, types.int64, pair, pair), generate


@routine
def _add_rows(
    cells: NDArray, panel: NDArray, first: int, width: int, packed: NDArray, order: NDArray, n: int
) -> None:
    """Add the first n rows of `order` to the histograms of a strip of a panel's columns."""
    stride = panel.shape[1]
    for i in range(0, n - 1, 2):
        for k in range(2):
            coming = np.int64(order[unsigned(i + k + AHEAD - 1)])
            prefetch(panel, coming * stride + first)
            prefetch(panel, coming * stride + stride - 1)
            prefetch(packed, coming)
        one, other = order[unsigned(i)], order[unsigned(i + 1)]
        starts = np.int64(one) * stride + first, np.int64(other) * stride + first
        _add_pair(cells, panel, width, starts, (packed[one], packed[other]))
    for column in range(width * (n % 2)):
        cells[column, panel[order[n - 1], first + column]] += packed[order[n - 1]]


@routine
def sum_panel(
    tables: Tables, cells: NDArray, panel: int, node: int, side: int, shards: tuple[int, int]
) -> None:
    """Fill `cells` with a panel's histograms of some shards of a node in `order[side]`."""
    sizes, first = tables.columns[1], panel * tables.sheet.shape[2]
    width = min(tables.sheet.shape[2], len(sizes) - 1 - first)
    strip = width if width <= _MAX_STRIP else (width + 1) // 2
    for plane in range(len(cells)):
        for column in range(width):
            own = cells[plane, column]
            for cell in range(sizes[first + column]):
                own[cell] = 0
        for shard in range(shards[0], shards[1]):
            start, stop = tables.shards[shard, node, 0], tables.shards[shard, node, 1]
            for chunk in range(start, stop, _CHUNK_ROWS):
                order, n = tables.order[side, chunk:], min(_CHUNK_ROWS, stop - chunk)
                for at in range(0, width, strip):
                    to, own, packed = cells[plane, at:], tables.sheet[panel], tables.packed[plane]
                    _add_rows(to, own, at, min(strip, width - at), packed, order, n)


@inlined
def accumulate(cells: NDArray, size: int, place: np.record, running: NDArray) -> None:
    """Take the running sums of one place of a column that has `size` cells."""
    multiplier, radix, total = place.multiplier, place.radix, 0
    if radix == size:
        for code in range(0, radix & ~3, 4):
            for lane in range(4):
                total += cells[unsigned(code + lane)]
                running[unsigned(place.first_sum + code + lane)] = total
    for code in range(radix & ~3 if radix == size else 0, radix):
        start = code * multiplier
        while start < size:
            for cell in range(unsigned(start), unsigned(start + multiplier)):
                total += cells[cell]
            start += multiplier * radix
        running[unsigned(place.first_sum + code)] = total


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
