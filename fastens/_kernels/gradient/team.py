"""How the threads of one fit meet, without Python and within a microsecond.

The leader announces a step of one task a thread. Each helper claims its own task, and the leader
claims any that are left. So a helper that is late, or has no core, delays nothing but a task that
it has begun, where a barrier would wait for it at every step.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fastens._kernels.tree.declare import inlined

SPACING = 16  # Each signal has two cache lines to itself, since CPUs fetch lines in pairs.
ARRIVED, ANNOUNCED, FINISHED, CLAIMED = range(0, 4 * SPACING, SPACING)
DISMISSED = -1  # Announced in place of a step's number.

_PATIENT_SPINS = 20_000
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def _atomic(emit: Any) -> Any:
    """An operation on `signals[index]` that no other read or write may cross."""

    @intrinsic
    def operation(_: Any, signals: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(signals)(context, builder, arguments[0]).data
            return emit(builder, builder.gep(data, [arguments[1]]), arguments[2])

        return types.int64(signals, types.int64, types.int64), generate

    return operation


def _emit_advance(builder: Any, address: Any, number: Any) -> Any:
    before = builder.sub(number, number.type(1))
    swapped = builder.extract_value(builder.cmpxchg(address, before, number, "seq_cst"), 1)
    return builder.zext(swapped, number.type)


add = _atomic(lambda builder, address, term: builder.atomic_rmw("add", address, term, "seq_cst"))
put = _atomic(lambda builder, address, new: builder.atomic_rmw("xchg", address, new, "seq_cst"))
_advance = _atomic(_emit_advance)  # Only from the number before. Returns whether it did.
_lead_over = _atomic(
    lambda builder, address, seen: builder.sub(builder.load_atomic(address, "seq_cst", 8), seen)
)


@intrinsic
def _offer_core(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), generate


@inlined
def await_change(signals: NDArray, index: int, seen: int) -> int:
    """The signal's value, once it is no longer `seen`."""
    spins = lead = 0
    while lead == 0:
        if spins > _PATIENT_SPINS:
            _offer_core()
        spins, lead = spins + 1, _lead_over(signals, index, seen)
    return seen + lead


@inlined
def claim(signals: NDArray, task: int, number: int) -> bool:
    """Whether this thread is the one to do the task of the step with this number."""
    return _advance(signals, CLAIMED + task * SPACING, number) != 0
