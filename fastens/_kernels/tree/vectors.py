"""Vector operations that LLVM does not find by itself. It lowers them for any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

KEY_LANES = 16
ROW_LANES = 8
TILE = 8
TOP_LANES = 64
TOP_SPLITS = 7  # Three levels.

_I32, _I64, _F32, _F64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()


class _Lanes:
    """Emits operations on vectors of `n` values in flat arrays, with Numba's bounds checks."""

    def __init__(self, context: Any, builder: Any, n: int) -> None:
        self._context, self._builder, self._n = context, builder, n

    def arrays(self, kinds: Any, values: Any) -> list[Any]:
        pairs = zip(kinds, values, strict=False)
        return [self._context.make_array(k)(self._context, self._builder, v) for k, v in pairs]

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self._n)

    def repeat(self, value: Any) -> Any:
        first = self._builder.insert_element(self.of(value.type)(None), value, _I32(0))
        return self._builder.shuffle_vector(first, first, self.of(_I32)(None))

    def mask(self, conditions: Any) -> Any:
        return self._builder.zext(self._builder.bitcast(conditions, ir.IntType(self._n)), _I64)

    def load(self, array: Any, start: Any) -> Any:
        return self._builder.load(self._span(array, start), align=4)

    def store(self, array: Any, start: Any, values: Any) -> None:
        self._builder.store(values, self._span(array, start), align=4)

    def gather(self, array: Any, indices: Any) -> Any:
        """One load a lane. The CPU's own gather instruction was half as fast."""
        values = self.of(array.data.type.pointee)(None)
        for lane in map(_I32, range(self._n)):
            index = self._builder.zext(self._builder.extract_element(indices, lane), _I64)
            value = self._builder.load(self._address(array, index))
            values = self._builder.insert_element(values, value, lane)
        return values

    def load_run(self, matrix: Any, row: Any, column: Any) -> Any:
        """The values from `matrix[row, column]` on, along whichever axis is contiguous."""
        shape, strides = (
            cgutils.unpack_tuple(self._builder, t) for t in (matrix.shape, matrix.strides)
        )
        first = cgutils.get_item_pointer2(
            self._context,
            self._builder,
            matrix.data,
            shape,
            strides,
            "A",
            [row, column],
            boundscheck=self._context.enable_boundscheck,
        )
        vector = self.of(matrix.data.type.pointee)
        return self._builder.load(self._builder.bitcast(first, vector.as_pointer()), align=4)

    def field(self, records: Any, kind: Any, index: int, name: str) -> Any:
        """`records[index].name`, where `kind` is the Numba type of a record."""
        value_type = self._context.get_data_type(kind.typeof(name))
        record = self._address(records, _I64(index))
        member = cgutils.get_record_member(self._builder, record, kind.offset(name), value_type)
        return self._builder.load(member)

    def _span(self, array: Any, start: Any) -> Any:
        vector = self.of(array.data.type.pointee)
        self._address(array, self._builder.add(start, _I64(self._n - 1)))
        return self._builder.bitcast(self._address(array, start), vector.as_pointer())

    def _address(self, array: Any, index: Any) -> Any:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, array.nitems)
        return self._builder.gep(array.data, [index])


@intrinsic
def add_to_cell(_: Any, cells: Any, start: Any, weight: Any, amount: Any) -> Any:
    """`cells[start : start + 4] += 1, weight, amount, 0`, in one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, 4)
        (array,), (start, weight, amount) = lanes.arrays([cells], arguments), arguments[1:]
        step = builder.insert_element(lanes.of(_F64)([1.0, 0.0, 0.0, 0.0]), weight, _I32(1))
        step = builder.insert_element(step, amount, _I32(2))
        lanes.store(array, start, builder.fadd(lanes.load(array, start), step))

    return types.void(cells, types.int64, types.float64, types.float64), generate


@intrinsic
def add_pair(_: Any, sums: Any, start: Any, terms: Any, first: Any) -> Any:
    """`sums.flat[start : start + 2] += terms.flat[first : first + 2]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, 2)
        (to, of), (start, first) = lanes.arrays([sums, terms], arguments[::2]), arguments[1::2]
        lanes.store(to, start, builder.fadd(lanes.load(to, start), lanes.load(of, first)))

    return types.void(sums, types.int64, terms, types.int64), generate


@intrinsic
def count_below(_: Any, keys: Any, start: Any, key: Any) -> Any:
    """How many of the `KEY_LANES` int32 or float64 `keys` from `start` on are less than `key`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _Lanes(context, builder, KEY_LANES)
        (array,), (start, key) = lanes.arrays([keys], arguments), arguments[1:]
        compare = builder.icmp_signed if key.type == _I32 else builder.fcmp_ordered
        below = compare("<", lanes.load(array, start), lanes.repeat(key))
        return builder.ctpop(lanes.mask(below))

    return types.int64(keys, types.int64, keys.dtype), generate


@intrinsic
def copy_tile(_: Any, X: Any, row: Any, feature: Any, columns: Any, c_order: Any) -> Any:
    """Copy the `TILE` x `TILE` values from `X[row, feature]` on to `columns[feature, row]` on.

    X's rows must be contiguous if `c_order`, and otherwise its columns.
    """
    kinds = X, columns

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, TILE)
        (X, columns), (row, feature, c_order) = (
            lanes.arrays(kinds, arguments[::3]),
            arguments[1:3] + arguments[4:],
        )
        rows, features = ([builder.add(at, _I64(k)) for k in range(TILE)] for at in (row, feature))
        stride, half = builder.extract_value(columns.shape, 1), TILE // 2
        zips = [
            lanes.of(_I32)([start + k // 2 + k % 2 * TILE for k in range(TILE)])
            for start in (0, half)
        ]

        def store(runs: list[Any]) -> None:
            for column, run in zip(features, runs, strict=True):
                lanes.store(columns, builder.add(builder.mul(column, stride), row), run)

        with builder.if_else(c_order) as (by_rows, by_columns):
            with by_rows:
                runs = [lanes.load_run(X, at, feature) for at in rows]
                for _ in range(half.bit_length()):  # So many perfect shuffles transpose.
                    runs = [
                        builder.shuffle_vector(runs[k], runs[k + half], order)
                        for k in range(half)
                        for order in zips
                    ]
                store(runs)
            with by_columns:
                store([lanes.load_run(X, row, at) for at in features])

    return types.void(X, types.int64, types.int64, columns, types.boolean), generate


@intrinsic
def pass_top(_: Any, columns: Any, top: Any, ats: Any, start: Any) -> Any:
    """Move those of the `TOP_LANES` nodes in `ats` that are at the root of `top` to its exits.

    Every split is tested on every lane, so nothing is gathered. See `pack.TOP`.
    """
    kinds = columns, top, ats

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, TOP_LANES)
        (columns, top, ats), start = lanes.arrays(kinds, arguments), arguments[3]
        real, record = kinds[0].dtype, kinds[1].dtype
        stride = builder.extract_value(columns.shape, 1)

        def repeated(slot: int, name: str) -> Any:
            return lanes.repeat(lanes.field(top, record, slot, name))

        def exits(slot: int) -> Any:
            if slot >= TOP_SPLITS:
                return repeated(slot, "node")
            feature = builder.zext(lanes.field(top, record, slot, "feature"), _I64)
            values = lanes.load(columns, builder.add(builder.mul(feature, stride), start))
            signed = builder.fmul(values, repeated(slot, f"sign_{real}"))
            passes = builder.fcmp_ordered(">=", signed, repeated(slot, f"least_{real}"))
            return builder.select(passes, exits(2 * slot + 1), exits(2 * slot + 2))

        at = lanes.load(ats, start)
        enters = builder.icmp_unsigned("==", at, repeated(0, "node"))
        lanes.store(ats, start, builder.select(enters, exits(0), at))

    return types.void(*kinds, types.int64), generate


@intrinsic
def step_down(
    _: Any, x: Any, nodes: Any, exact: Any, lefts: Any, ats: Any, rows: Any, start: Any, sizes: Any
) -> Any:
    """Move the `ROW_LANES` nodes in `ats` from `start` on to a child each; see `pack.Forest`.

    `rows` holds the offset in x of each lane's row. `sizes` is the forest's `bits`, and the
    distance in x from one feature to the next.
    """
    kinds = x, nodes, exact, lefts, ats, rows

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, ROW_LANES)
        x, nodes, exact, lefts, ats, rows = lanes.arrays(kinds, arguments)
        start, one = arguments[6], lanes.repeat(_I32(1))
        bits, stride = map(lanes.repeat, cgutils.unpack_tuple(builder, arguments[7]))
        at = lanes.load(ats, start)
        node = lanes.gather(nodes, at)
        link = builder.trunc(node, at.type)
        high = builder.trunc(builder.lshr(node, lanes.repeat(_I64(32))), at.type)
        threshold = builder.bitcast(high, lanes.of(_F32))
        flag = builder.shl(one, builder.sub(bits, one))
        feature = builder.and_(link, builder.sub(flag, one))
        value = lanes.gather(x, builder.add(lanes.load(rows, start), builder.mul(feature, stride)))
        rounded = builder.fptrunc(value, threshold.type)
        flagged = builder.icmp_unsigned("!=", builder.and_(link, flag), at.type(None))
        missing_right = builder.and_(builder.fcmp_unordered("uno", rounded, rounded), flagged)
        child = builder.add(builder.lshr(link, bits), builder.zext(missing_right, at.type))

        def go_right(where: Any) -> None:
            lanes.store(ats, start, builder.add(child, builder.zext(where, at.type)))

        go_right(builder.fcmp_ordered(">", rounded, threshold))
        ties = lanes.mask(builder.fcmp_ordered("==", rounded, threshold))
        with builder.if_then(cgutils.is_true(builder, ties), likely=False):
            precise = builder.fpext(value, lanes.of(_F64))
            go_right(builder.fcmp_ordered(">", precise, lanes.gather(exact, at)))
        with builder.if_then(cgutils.is_true(builder, lefts.nitems), likely=False):
            side = lanes.load(ats, start)
            lanes.store(ats, start, builder.add(side, lanes.gather(lefts, at)))

    return types.void(*kinds, types.int64, types.UniTuple(types.int32, 2)), generate
