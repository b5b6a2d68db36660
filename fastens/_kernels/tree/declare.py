"""How tree kernels are declared: without reference counts, which cost more than a small node.

So none of them allocates.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, float64

from fastens._kernels.jit import Kernel, kernel, subroutine

routine = subroutine(_nrt=False)
inlined = subroutine(_nrt=False, forceinline=True)
# Compiled only inside its caller, which saves seconds: an inlined function is also compiled alone.
pasted = subroutine(inline="always")


def for_each_float(
    function: Callable[..., Any], signature: Callable[[Any], tuple[Any, ...]]
) -> dict[np.dtype, Kernel]:
    """The kernel for each dtype that X may have. Only those in use are ever compiled."""
    return {
        np.dtype(real.name): kernel(*signature(real), _nrt=False)(function)
        for real in (float32, float64)
    }
