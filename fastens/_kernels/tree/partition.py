"""Separates a node's rows by its split, without a branch on any row.

Left rows fill the node's range upward and right rows downward, so both stay in long sorted runs,
which keeps later reads of their codes close together.
"""

from typing import Any

from numpy import uint64 as unsigned
from numpy.typing import NDArray

from fastens._kernels.tree.codes import TOP_CODE
from fastens._kernels.tree.declare import routine, signed
from fastens._kernels.tree.layout import Bag


@routine
def _deal(
    column: NDArray,
    recode: NDArray | None,
    bag: Bag,
    node: Any,
    source: range,
    left: int,
    right: int,
) -> Any:
    """Move the rows at `source` to the free places `left` and `right`; return the next two."""
    skip = 1 - signed(node.missing_left)  # Subtracting it makes the missing code the highest.
    cut = node.cut - skip
    for position in source:
        i = unsigned(position)
        row, weight, target = bag.rows[i], bag.weights[i], bag.targets[i]
        code = column[row]
        if recode is not None:
            code = recode[code]
        goes_right = (cut - ((signed(code) - skip) & TOP_CODE)) >> 63
        to = unsigned(left + ((right - left) & goes_right))
        bag.rows[to], bag.weights[to], bag.targets[to] = row, weight, target
        left += 1 + goes_right
        right += goes_right
    return left, right


@routine
def partition(column: NDArray, recode: NDArray | None, bag: Bag, settings: Any, node: Any) -> int:
    """Returns where the right rows start. They move by `node.shift`, which this may set.

    `recode` may give each code another to be judged by.

    A node too large for the spare places stays where it is: a block from each end waits in them,
    and further blocks are dealt from whichever end has less room.
    """
    start, stop, spare = node.start, node.stop, settings.n_rows
    if node.shift == 0 and stop - start <= settings.n_spare:
        node.shift = spare - start
    left, right = start + node.shift, stop + node.shift - 1
    if node.shift == 0:
        # Not a power of two: reads and writes that far apart compete for the same cache places.
        block = settings.n_spare // 5
        for k in range(2 * block):
            i, to = start + k if k < block else stop - 2 * block + k, spare + k
            bag.rows[to], bag.weights[to] = bag.rows[i], bag.weights[i]
            bag.targets[to] = bag.targets[i]
        low, high = start + block, stop - block - 1
        while low <= high:
            n = min(block, high - low + 1)
            if low - left <= right - high:
                source, low = range(low, low + n), low + n
            else:
                source, high = range(high, high - n, -1), high - n
            left, right = _deal(column, recode, bag, node, source, left, right)
        start, stop = spare, spare + 2 * block
    return _deal(column, recode, bag, node, range(start, stop), left, right)[0]
