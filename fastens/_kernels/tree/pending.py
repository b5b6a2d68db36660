"""The nodes that wait for a visit: a stack, or a heap when growing best first."""

from typing import Any

from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as, pasted, routine, signed


def _emit_copy_node(_: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size = context.get_constant(types.intp, source.size)
        cgutils.raw_memmove(builder, arguments[1], arguments[0], size, 1)

    return types.void(source, target), generate


@compiled_as(_emit_copy_node)
def copy_node(source: Any, target: Any) -> None:
    """Copy every field. Assigning a whole record does the same, but takes seconds to compile."""
    for name in source.dtype.names:
        target[name] = source[name]


@routine
def _swap(pending: NDArray, i: int, j: int) -> None:
    """The last element is spare."""
    copy_node(pending[i], pending[-1])
    copy_node(pending[j], pending[i])
    copy_node(pending[-1], pending[j])


@routine
def push(pending: NDArray, progress: Any, best_first: bool) -> None:
    """Add the node that waits just past the end of `pending`."""
    i = progress.n_pending
    progress.n_pending += 1
    while best_first and i > 0 and pending[i].priority > pending[(i - 1) >> 1].priority:
        _swap(pending, i, (i - 1) >> 1)
        i = (i - 1) >> 1


@pasted
def pop(pending: NDArray, progress: Any, best_first: bool) -> None:
    """Move the next node to just past the end of `pending`."""
    progress.n_pending -= 1
    i, n = signed(0), progress.n_pending
    if best_first:
        _swap(pending, i, n)
    while best_first and 2 * i + 1 < n:
        child = 2 * i + 1
        child += child + 1 < n and pending[child + 1].priority > pending[child].priority
        if pending[child].priority <= pending[i].priority:
            break
        _swap(pending, i, child)
        i = child
