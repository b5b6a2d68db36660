"""Divides rows between the children of a split, in either of two ways.

Each leaf may have a bit for every row. A split then visits all rows, but a word of 64 at a time.
Or each node lists its rows, which is the way for bags and for trees of many leaves.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.gradient.state import N_CODES
from fastens._kernels.tree.declare import inlined, routine, signed
from fastens._kernels.tree.lanes import I32, Lanes

WORD = 64  # Rows. Stripes start at multiples of it.
WORDS_A_PASS = 128
_AT_ONCE = 4
_BYTE = ir.IntType(8)


@intrinsic
def _bits_above(_: Any, column: Any, start: Any, turn: Any, threshold: Any) -> Any:
    """A bit for each code of a word from `start` on, set if the byte `code - turn` is greater."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(context, builder, WORD)
        codes = lanes.load(lanes.arrays([column], arguments)[0], arguments[1])
        turns, thresholds = map(lanes.repeat, arguments[2:])
        return lanes.mask(builder.icmp_unsigned(">", builder.sub(codes, turns), thresholds))

    return types.int64(column, types.int64, types.uint8, types.uint8), generate


@intrinsic
def _bits_unlisted(_: Any, column: Any, start: Any, split: Any) -> Any:
    """A bit for each code of a word from `start` on, set unless it is among the split's levels."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(context, builder, WORD)
        codes = lanes.load(lanes.arrays([column], arguments)[0], arguments[1])
        field = cgutils.get_record_member(builder, arguments[2], split.offset("levels"), I32)
        places = (builder.gep(field, [I32(k)]) for k in range(N_CODES // 32))
        masks = [lanes.repeat(builder.load(place, align=1)) for place in places]

        def has(values: Any, bit: Any) -> Any:
            return builder.icmp_unsigned("!=", builder.and_(values, bit), values.type(None))

        for bit in 32, 64, 128:  # A code's high bits choose its mask, which spares a load a lane.
            upper, pairs = has(codes, lanes.repeat(_BYTE(bit))), range(0, len(masks), 2)
            masks = [builder.select(upper, masks[k + 1], masks[k]) for k in pairs]
        shifts = builder.and_(builder.zext(codes, lanes.of(I32)), lanes.repeat(I32(31)))
        return builder.not_(lanes.mask(has(builder.lshr(masks[0], shifts), lanes.repeat(I32(1)))))

    return types.int64(column, types.int64, split), generate


@intrinsic
def _add_where(_: Any, marks: Any, start: Any, word: Any, term: Any) -> Any:
    """Add `term` to those of a word's bytes, from `start` on, whose bit is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, (start, word, term) = Lanes(context, builder, WORD), arguments[1:]
        (array,), chosen = lanes.arrays([marks], arguments), lanes.of(ir.IntType(1))
        terms = builder.and_(
            builder.sext(builder.bitcast(word, chosen), lanes.of(_BYTE)), lanes.repeat(term)
        )
        lanes.store(array, start, builder.add(lanes.load(array, start), terms))

    return types.void(marks, types.int64, types.int64, types.uint8), generate


@intrinsic
def _count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, words: builder.ctpop(words[0])


@intrinsic
def _lowest_one(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set, or 64."""
    defined = ir.IntType(1)(0)
    return types.int64(types.int64), lambda _, builder, __, words: builder.cttz(words[0], defined)


@inlined
def goes_left(split: np.record, code: int) -> bool:
    if split.categorical:
        return (split.levels[code >> 3] >> (code & 7)) & 1 == 1
    return split.missing_left if code == 0 else code <= split.threshold


@inlined
def as_comparison(split: np.record) -> tuple[np.uint8, np.uint8]:
    """What to take from a numeric split's codes, and the result above which they go right.

    Taking 1 wraps the missing ones around, to above any threshold.
    """
    turn = np.uint8(not split.missing_left)
    return turn, np.uint8(split.threshold - turn)


@routine
def list_sides(split: np.record, lefts: NDArray) -> None:
    """Set `lefts[code]` to 1 for the codes that go left, and to 0 for the rest."""
    if split.categorical:
        for code in range(N_CODES):
            lefts[code] = goes_left(split, np.uint8(code))
    else:
        turn, threshold = as_comparison(split)
        for code in range(N_CODES):
            lefts[code] = np.uint8(code - turn) <= threshold


@routine
def divide_bits(
    split: np.record, column: NDArray, lefts: NDArray, left: NDArray, right: NDArray
) -> int:
    """Move the bits of the rows that go right from `left` to `right`, and return how many."""
    (turn, threshold), categorical = as_comparison(split), split.categorical
    n_right, n_whole = 0, len(column) // WORD
    for k in range(n_whole):
        if categorical:
            word = _bits_unlisted(column, k * WORD, split)
        else:
            word = _bits_above(column, k * WORD, turn, threshold)
        right[k] = word = left[k] & word
        left[k] ^= word
        n_right += _count_ones(word)
    for k in range(n_whole, -(-len(column) // WORD)):
        word, unread = 0, left[k]
        while unread:
            bit = _lowest_one(unread)
            word |= (1 - np.int64(lefts[column[unsigned(k * WORD + bit)]])) << bit
            unread &= unread - 1
        left[k], right[k] = left[k] ^ word, word
        n_right += _count_ones(word)
    return n_right


@routine
def divide_marks(split: np.record, column: NDArray, leaves: NDArray, new: int) -> None:
    """Give `new`, the highest leaf number yet, to the rows of the split's leaf that go right."""
    parent = np.uint8(split.leaf)
    if split.categorical:
        n_done = len(leaves) // WORD * WORD
        for start in range(0, n_done, WORD):
            elsewhere = _bits_above(leaves, start, parent, np.uint8(0))
            moving = _bits_unlisted(column, start, split) & ~elsewhere
            _add_where(leaves, start, moving, np.uint8(new - parent))
        for i in range(n_done, len(leaves)):
            moves = (leaves[i] == parent) & (not goes_left(split, column[i]))
            leaves[i] = max(leaves[i], np.uint8(new * moves))
    else:
        turn, threshold = as_comparison(split)
        for i in range(len(leaves)):
            moves = (leaves[i] == parent) & (np.uint8(column[i] - turn) > threshold)
            leaves[i] = max(leaves[i], np.uint8(new * moves))


@routine
def list_bits(bits: NDArray, start: int, stop: int, busy: NDArray, out: NDArray) -> int:
    """List the rows of this range of words, and return how many. It writes a few entries too many.

    So it takes no branch on each word that is empty, nor on each bit of the others.
    """
    n_listed = 0
    for block in range(start, stop, WORDS_A_PASS):
        n_busy = unsigned(0)
        for k in range(unsigned(block), unsigned(min(block + WORDS_A_PASS, stop))):
            busy[n_busy] = k
            n_busy += unsigned(bits[k] != 0)
        for number in range(n_busy):
            word, first, at = bits[unsigned(busy[number])], busy[number] * WORD, n_listed
            n_listed += _count_ones(word)
            while at < n_listed:
                for lane in range(_AT_ONCE):
                    out[unsigned(at + lane)] = first + _lowest_one(word)
                    word &= word - 1
                at += _AT_ONCE
    return n_listed


@routine
def number_bits(bits: NDArray, start: int, n_words: int, digit: NDArray, marks: NDArray) -> None:
    """Give each row of these words the number of its leaf, a binary digit at a time."""
    for i in range(n_words * WORD):
        marks[i] = 0
    value = 1
    while value < len(bits):
        for k in range(n_words):
            digit[k] = 0
        for leaf in range(value, len(bits)):
            own = bits[leaf, start:]
            for k in range(n_words if leaf & value else 0):
                digit[k] |= own[k]
        for k in range(n_words):
            _add_where(marks, k * WORD, digit[k], np.uint8(value))
        value *= 2


@routine
def divide_list(
    column: NDArray, rows: NDArray, lefts: NDArray, source: NDArray, to: NDArray
) -> int:
    """Copy the positions that go left to the front of `to`, and the rest to its back, reversed.

    Returns how many go left. Writing each to both ends avoids a branch that cannot be predicted.
    """
    front, back = unsigned(0), unsigned(len(source) - 1)
    for i in range(len(source)):
        position = source[i]
        row = unsigned(rows[position]) if len(rows) else unsigned(position)
        left = unsigned(lefts[column[row]])
        to[front] = to[back] = position
        front += left
        back += left - unsigned(1)
    return signed(front)
