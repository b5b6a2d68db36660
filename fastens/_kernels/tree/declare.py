"""How tree kernels are declared: without reference counts, which cost more than a small node.

So, unless they say otherwise, they do not allocate.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import float32, float64, from_dtype, types
from numba.extending import intrinsic, overload

from fastens._kernels.jit import Kernel, kernel, subroutine, writes

# A cast to int64. Unlike `int`, it widens a narrow integer and makes a literal an ordinary number.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]

routine = subroutine(_nrt=False)
inlined = subroutine(_nrt=False, forceinline=True)
# Compiled only inside its caller, which saves seconds: an inlined function is also compiled alone.
pasted = subroutine(inline="always")


def for_each_float(
    function: Callable[..., Any],
    signature: Callable[[Any], tuple[Any, ...]],
    allocates: bool = False,
) -> dict[np.dtype, Kernel]:
    """The kernel for each dtype that X may have. Only those in use are ever compiled."""
    return {
        np.dtype(real.name): kernel(*signature(real), _nrt=allocates)(function)
        for real in (float32, float64)
    }


def compiled_as(emitter: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorate the plain Python form of an operation whose vector code `emitter` writes.

    The plain form says what the operation does, and runs under `NUMBA_DISABLE_JIT=1`.
    """
    return lambda plain: plain if numba.config.DISABLE_JIT else intrinsic(emitter)


def record(**fields: type) -> np.dtype:
    """The dtype of a record that Python and kernels both read and write by field name.

    Uncompiled, a field is hidden by any method of an array that has its name, such as `mean`.
    """
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def records(dtype: np.dtype, ndim: int = 1) -> types.Array:
    """The type of a kernel's array of such records."""
    return writes(from_dtype(dtype), ndim)


def named(kind: type, **field_types: types.Type) -> types.BaseTuple:
    """The type of a kernel's argument of this `NamedTuple` class, given by field name."""
    return types.BaseTuple.from_types([field_types[name] for name in kind._fields], kind)  # type: ignore[attr-defined]


def by_type(routines: dict[type, Any], inline: bool) -> Callable[..., Any]:
    """A routine that is one of several, by the `NamedTuple` class of its first argument.

    Numba chooses while compiling, so a kernel compiles and holds only the one that it uses.
    """

    def dispatch(*arguments: Any) -> Any:
        return routines[type(arguments[0])](*arguments)

    options = {
        "_nrt": False,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "forceinline": inline,
    }
    overload(dispatch, jit_options=options, strict=False)(
        lambda *kinds: routines[kinds[0].instance_class]
    )
    return dispatch
