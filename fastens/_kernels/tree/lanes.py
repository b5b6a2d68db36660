"""Emits the vector operations that LLVM does not find by itself. It lowers them for any CPU."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

I32, I64, F32, F64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()


@cache
def has_avx512() -> bool:
    """Whether wide comparisons are cheap here. It may choose a route, but never a result."""
    return "+avx512f" in get_host_cpu_features()


class Lanes:
    """Emits operations on vectors of `n` values in flat arrays, with Numba's bounds checks."""

    def __init__(self, context: Any, builder: Any, n: int) -> None:
        self._context, self._builder, self._n = context, builder, n

    def arrays(self, kinds: Any, values: Any) -> list[Any]:
        pairs = zip(kinds, values, strict=False)
        return [self._context.make_array(k)(self._context, self._builder, v) for k, v in pairs]

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self._n)

    def repeat(self, value: Any) -> Any:
        first = self._builder.insert_element(self.of(value.type)(None), value, I32(0))
        return self._builder.shuffle_vector(first, first, self.of(I32)(None))

    def mask(self, conditions: Any) -> Any:
        return self._builder.zext(self._builder.bitcast(conditions, ir.IntType(self._n)), I64)

    def load(self, array: Any, start: Any) -> Any:
        return self._builder.load(self._span(array, start), align=2)

    def store(self, array: Any, start: Any, values: Any) -> None:
        self._builder.store(values, self._span(array, start), align=2)

    def item(self, array: Any, index: Any) -> Any:
        return self._builder.load(self._address(array, index))

    def gather(self, array: Any, indices: Any) -> Any:
        """One load a lane. The CPU's own gather instruction was half as fast."""
        values = self.of(array.data.type.pointee)(None)
        for lane in map(I32, range(self._n)):
            index = self._builder.zext(self._builder.extract_element(indices, lane), I64)
            values = self._builder.insert_element(values, self.item(array, index), lane)
        return values

    def load_run(self, matrix: Any, row: Any, column: Any) -> Any:
        """The values from `matrix[row, column]` on, along whichever axis is contiguous."""
        builder, checks = self._builder, self._context.enable_boundscheck
        sizes = (cgutils.unpack_tuple(builder, each) for each in (matrix.shape, matrix.strides))
        first = cgutils.get_item_pointer2(
            self._context, builder, matrix.data, *sizes, "A", [row, column], boundscheck=checks
        )
        vector = self.of(matrix.data.type.pointee)
        return builder.load(builder.bitcast(first, vector.as_pointer()), align=4)

    def field(self, records: Any, kind: Any, index: int, name: str) -> Any:
        """`records[index].name`, where `kind` is the Numba type of a record."""
        value_type = self._context.get_data_type(kind.typeof(name))
        record = self._address(records, I64(index))
        member = cgutils.get_record_member(self._builder, record, kind.offset(name), value_type)
        return self._builder.load(member)

    def _span(self, array: Any, start: Any) -> Any:
        vector = self.of(array.data.type.pointee)
        self._address(array, self._builder.add(start, I64(self._n - 1)))
        return self._builder.bitcast(self._address(array, start), vector.as_pointer())

    def _address(self, array: Any, index: Any) -> Any:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, array.nitems)
        return self._builder.gep(array.data, [index])
