"""A vector of one number for each of 16 rows, which kernels keep in registers.

Vectors take `+`, `-` and `*`. In plain Python, a vector is an array.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from fastens._kernels.tree.declare import compiled_as
from fastens._kernels.tree.lanes import F64, Lanes

ROWS = 16  # Four registers under AVX2, which is enough to hide the latency of a multiplication.


class _VectorType(types.Type):
    pass


_VECTOR, _MACHINE_VECTOR = _VectorType("RowVector"), ir.VectorType(F64, ROWS)
register_model(_VectorType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _MACHINE_VECTOR))


def _declare_operator(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda a, b: _VECTOR if a == b == _VECTOR else None

    @lower_builtin(operation, _VectorType, _VectorType)
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_declare_operator(operator.add, "fadd")
_declare_operator(operator.sub, "fsub")
_declare_operator(operator.mul, "fmul")


def _emit_load(_: Any, numbers: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes(context, builder, ROWS)
        return lanes.load(lanes.arrays([numbers], arguments)[0], arguments[1])

    return _VECTOR(numbers, types.int64), generate


@compiled_as(_emit_load)
def load(numbers: NDArray, start: int) -> NDArray:
    """The vector that begins at `numbers[start]`."""
    return numbers[start : start + ROWS].copy()


def _emit_store(_: Any, numbers: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = Lanes(context, builder, ROWS)
        lanes.store(*lanes.arrays([numbers], arguments), *arguments[1:])

    return types.void(numbers, types.int64, _VECTOR), generate


@compiled_as(_emit_store)
def store(numbers: NDArray, start: int, vector: NDArray) -> None:
    """Write a vector from `numbers[start]` on."""
    numbers[start : start + ROWS] = vector


def _emit_repeat(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Lanes(context, builder, ROWS).repeat(arguments[0])

    return _VECTOR(types.float64), generate


@compiled_as(_emit_repeat)
def repeat(number: float) -> NDArray:
    """The same number for every row."""
    return np.full(ROWS, number)


def _emit_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_MACHINE_VECTOR, [_MACHINE_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{ROWS}f64")
        return builder.call(fused, arguments)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate


@compiled_as(_emit_multiply_add)
def multiply_add(a: NDArray, b: NDArray, c: NDArray) -> NDArray:
    """`a * b + c`, in one instruction where the CPU has it."""
    return a * b + c


def _emit_where_at_most(_: Any, low: Any, high: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        holds = builder.fcmp_ordered("<=", *arguments[:2])
        return builder.select(holds, arguments[2], _MACHINE_VECTOR(None))

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate


@compiled_as(_emit_where_at_most)
def where_at_most(low: NDArray, high: NDArray, vector: NDArray) -> NDArray:
    """`vector` where `low <= high`, and zero elsewhere, which includes every NaN."""
    return np.where(low <= high, vector, 0.0)
