"""Turns values into codes of two bytes, and codes back into values and thresholds.

A number's code is its bin in the high byte and its step within that bin in the low byte, so codes
are in the order of the values. The bin is the number of the feature's edges below the value.
Edge 0 is minus infinity, so NaN, which is above nothing, is alone in bin 0 and has code 0.
A category's code is its level plus one.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int32, int64, uint16
from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.jit import kernel, reads, writes
from fastens._kernels.tree.declare import for_each_float, inlined, named, routine, signed
from fastens._kernels.tree.vectors import KEY_LANES, count_below

N_BINS = KEY_LANES**2
STEP_BITS = 8
N_STEPS = 1 << STEP_BITS
TOP_CODE = N_BINS * N_STEPS - 1
LARGEST = float(np.finfo(np.float64).max)
_BLOCK_ROWS = 256
_TIE = 2**-13  # A value exactly halfway between two sides goes left, whatever the rounding.


class Ruler(NamedTuple):
    """The tables of `tree.bins.Bins`, which explains them, in the form that kernels take."""

    edges: NDArray[np.float64]
    sixteenths: NDArray[np.float64]  # Every 16th edge, so two vector comparisons find a bin.
    medians: NDArray[np.float64]
    starts: NDArray[np.int64]
    listed: NDArray[np.float64]
    even: NDArray[np.bool_]
    needs_float64: NDArray[np.bool_]


RULER = named(
    Ruler,
    edges=reads(float64, 2),
    sixteenths=reads(float64, 2),
    medians=reads(float64, 2),
    starts=reads(int64, 2),
    listed=reads(float64),
    even=reads(boolean),
    needs_float64=reads(boolean),
)


@routine
def float32_boundary(edge: float) -> float:
    """The largest float64 that is at most `edge` once it has been rounded to float32."""
    below = np.float32(edge)
    if below > edge:
        below = np.nextafter(below, np.float32(-np.inf))
    middle = np.float64(below) / 2 + np.float64(np.nextafter(below, np.float32(np.inf))) / 2
    return np.nextafter(middle, -np.inf) if np.float32(middle) > below else middle


@inlined
def _steps_a_unit(low: float, high: float) -> float:
    """The scale of a bin's even steps, or 0 if it has no width or no end.

    It is the power of two that gives the bin from 128 to 256 steps, so that steps are exact.
    """
    exponent = int(np.float64(high - low).view(np.int64)) >> 52
    bits = (2 * 1023 + STEP_BITS - 1 - exponent) << 52 if STEP_BITS <= exponent < 2047 else 0
    return np.int64(bits).view(np.float64)


@inlined
def _bin_of(edges: NDArray, sixteenths: NDArray, feature: int, value: float) -> int:
    below = KEY_LANES * count_below(sixteenths, feature * KEY_LANES, value)
    return below + count_below(edges, feature * N_BINS + below, value)


@inlined
def _even_step(low: float, high: float, value: float, needs_float64: bool) -> int:
    """A value's step in a bin of even steps that has these edges."""
    scale = _steps_a_unit(low, high)
    value = value if needs_float64 else np.float64(np.float32(value))
    step = np.ceil(value * scale) - np.ceil(low * scale)  # NaN, in a bin without steps.
    step = step if step > 0 else 0.0
    return np.int32(step if step < N_STEPS - 1 else N_STEPS - 1.0)  # type: ignore[return-value]


@inlined
def _listed_step(starts: NDArray, listed: NDArray, number: int, value: float) -> int:
    """A value's step in a bin that lists its edges. `starts` are those of the feature."""
    first = starts[unsigned(number)]
    n_steps = starts[unsigned(number + 1)] - first + 1
    if n_steps == 1:
        return 0
    rank, n_left = 0, n_steps
    while n_left > 1:
        half = n_left >> 1
        # LLVM would make a comparison into a branch, so this reads a sign. Adding 0 clears -0's.
        gap = np.float64(listed[unsigned(first + rank + half - 1)] - value + 0.0)
        rank += half & (signed(gap.view(np.int64)) >> 63)
        n_left -= half
    # A bin's few steps are spread over the byte, so that its high bits tell them apart.
    return int(np.ceil(rank * N_STEPS / n_steps))


@routine
def code_of(ruler: Ruler, feature: int, value: float) -> int:
    """The code of a number."""
    value = -LARGEST if value < -LARGEST else value
    number, at = _bin_of(ruler.edges, ruler.sixteenths, feature, value), unsigned(feature)
    if not ruler.even[at]:
        return number << STEP_BITS | _listed_step(ruler.starts[at], ruler.listed, number, value)
    low, high = ruler.edges[at, unsigned(max(number - 1, 0))], ruler.edges[at, unsigned(number)]
    return number << STEP_BITS | signed(_even_step(low, high, value, ruler.needs_float64[at]))


@routine
def _edge_above(ruler: Ruler, feature: int, code: int) -> float:
    """The largest value whose code is at most `code`."""
    number, step = code >> STEP_BITS, code & (N_STEPS - 1)
    high = ruler.edges[feature, number]
    if ruler.even[feature]:
        low = ruler.edges[feature, max(number - 1, 0)]
        scale = _steps_a_unit(low, high)
        if scale == 0 or step == N_STEPS - 1:
            return high
        edge = (np.ceil(low * scale) + step) / scale
        return max(low, min(edge if ruler.needs_float64[feature] else float32_boundary(edge), high))
    first = ruler.starts[feature, number]
    n_steps = ruler.starts[feature, number + 1] - first + 1
    rank = step * n_steps >> STEP_BITS
    return high if rank == n_steps - 1 else ruler.listed[first + rank]


@routine
def _listed_value(ruler: Ruler, feature: int, code: int) -> float:
    """A typical value with this code, if the feature's steps are listed."""
    at, number, step = unsigned(feature), code >> STEP_BITS, code & (N_STEPS - 1)
    low, high = ruler.edges[at, unsigned(number - 1)], ruler.edges[at, unsigned(number)]
    first = ruler.starts[at, unsigned(number)]
    n_steps = ruler.starts[at, unsigned(number + 1)] - first + 1
    if n_steps > 1:
        rank = step * n_steps >> STEP_BITS
        low = low if rank == 0 else ruler.listed[unsigned(first + rank - 1)]
        high = high if rank == n_steps - 1 else ruler.listed[unsigned(first + rank)]
        return high if low == -np.inf else low if high == np.inf else low / 2 + high / 2
    return ruler.medians[at, unsigned(number)]


@inlined
def _value_of(ruler: Ruler, feature: int, code: int) -> float:
    """A typical value with this code. For an even step, that is its middle."""
    at, number = unsigned(feature), unsigned(code >> STEP_BITS)
    if not ruler.even[at]:
        return _listed_value(ruler, feature, code)
    low, high = ruler.edges[at, number - unsigned(1)], ruler.edges[at, number]
    scale = _steps_a_unit(low, high)
    if scale > 0:
        return min((np.ceil(low * scale) + ((code & (N_STEPS - 1)) - 0.5)) / scale, high)
    return ruler.medians[at, number]


@inlined
def value_between(ruler: Ruler, feature: int, low: int, high: int, share: float) -> float:
    """The value that lies this share of the way from one code to another."""
    return _value_of(ruler, feature, low) * (1 - share) + _value_of(ruler, feature, high) * share


@inlined
def cut_at(ruler: Ruler, feature: int, value: float, low: int, high: int) -> int:
    """The last code whose typical value is at most `value`, of those that part low from high."""
    at = unsigned(feature)
    if ruler.even[at]:
        number = max(_bin_of(ruler.edges, ruler.sixteenths, feature, value), 1)
        bottom = ruler.edges[at, unsigned(number - 1)]
        scale = _steps_a_unit(bottom, ruler.edges[at, unsigned(number)])
        if scale > 0:
            step = signed(np.floor(value * scale - np.ceil(bottom * scale) + 0.5))
        else:
            step = -signed(ruler.medians[at, unsigned(number)] > value)
        cut = (number << STEP_BITS) + min(step, N_STEPS - 1)
    else:
        cut = code_of(ruler, feature, value)
        cut -= _listed_value(ruler, feature, cut) > value
    return min(max(cut, low), high - 1)


@routine
def _encode_numbers(
    ruler: Ruler, feature: int, work: NDArray, firsts: NDArray, codes: NDArray
) -> None:
    """`code_of` for each value in the first row of `work`. In stages, it runs twice as fast."""
    values, lows, highs, edges, n = work[0], work[1], work[2], ruler.edges[feature], len(codes)
    sixteenths = ruler.sixteenths[feature]
    for i in range(n):
        below = 0
        for k in range(KEY_LANES - 1):  # The last edge is infinite.
            below += sixteenths[k] < values[i]
        firsts[i] = below * KEY_LANES
    for i in range(n):
        number = firsts[i] + count_below(edges, firsts[i], values[i])
        codes[i] = number << STEP_BITS
        lows[i], highs[i] = edges[unsigned(number - (number > 0))], edges[unsigned(number)]
    starts, needs_float64 = ruler.starts[feature], ruler.needs_float64[feature]
    if ruler.even[feature]:
        for i in range(n):
            codes[i] += _even_step(lows[i], highs[i], values[i], needs_float64)
    elif starts[0] < starts[N_BINS]:
        for i in range(n):
            codes[i] += _listed_step(starts, ruler.listed, signed(codes[i] >> STEP_BITS), values[i])


def _encode(X: NDArray, ruler: Ruler, n_levels: NDArray, codes: NDArray) -> None:
    """Set `codes[feature, row]`, on blocks of rows that stay cached."""
    work, block = np.empty((3, _BLOCK_ROWS)), np.empty(_BLOCK_ROWS, np.uint16)
    firsts = np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(X), _BLOCK_ROWS):
        n = min(_BLOCK_ROWS, len(X) - start)
        for feature in range(X.shape[1]):
            for i in range(n):
                value = np.float64(X[unsigned(start + i), feature])
                work[0, i] = -LARGEST if value < -LARGEST else value
            if n_levels[feature]:
                for i in range(n):
                    block[i] = int(work[0, i]) + 1 if 0 <= work[0, i] < n_levels[feature] else 0
            else:
                _encode_numbers(ruler, feature, work, firsts, block[:n])
            for i in range(n):
                codes[feature, unsigned(start + i)] = block[i]


@kernel(RULER, reads(int32), reads(uint16), reads(uint16), writes(float64), _nrt=False)
def place_thresholds(
    ruler: Ruler, features: NDArray, lows: NDArray, highs: NDArray, thresholds: NDArray
) -> None:
    """Each split's threshold, from the last code on its left and the first on its right.

    It is the edge that sends each code in between to the side nearer in value. A split that has
    no number on its right gets infinity, and one that has no codes is categorical and gets NaN.
    """
    for split in range(len(features)):
        feature, cut, high = (
            signed(features[split]),
            signed(lows[split]),
            signed(highs[split]),
        )
        if cut == 0 or cut == TOP_CODE:
            thresholds[split] = np.inf if cut else np.nan
            continue
        if high > cut + 1:
            middle = value_between(ruler, feature, cut, high, 0.5 + _TIE)
            cut = cut_at(ruler, feature, middle, cut, high)
        thresholds[split] = _edge_above(ruler, feature, cut)


@kernel(RULER, reads(int32), writes(float64), _nrt=False)
def encode_thresholds(ruler: Ruler, features: NDArray, thresholds: NDArray) -> None:
    """Replace each finite threshold with one that parts the codes as it parts the values."""
    for split in range(len(features)):
        if abs(thresholds[split]) < np.inf:
            thresholds[split] = code_of(ruler, signed(features[split]), thresholds[split]) + 0.5


encode = for_each_float(
    _encode,
    lambda real: (reads(real, 2, "A"), RULER, reads(int64), writes(uint16, 2, "A")),
    allocates=True,
)
