"""A fixed-length vector type for kernels.

A vector is a row of LLVM vectors, which LLVM cuts into the registers of the processor at hand. A
whole factor row can so be one value, kept in registers across a loop. Its length is part of a
kernel's signature, through an argument made by `lanes`. Nothing here checks bounds.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import NativeValue, intrinsic, models, overload, register_model, unbox

from gridfactor.kernels.arrays import LINE

_I32 = ir.IntType(32)


@functools.cache
def register_bytes() -> int:
    """What the processor's vector registers hold in all. AVX2's and Arm's hold the same."""
    features = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    return 2048 if "+avx512f" in features else 512


class _LanesType(types.Dummy):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes{count}")


class _VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        # LLVM would carry a vector whose length is no power of two around a loop lane by lane.
        self.part = min(count & -count, 8 * LINE // dtype.bitwidth)
        super().__init__(f"vector{count}x{dtype}")


register_model(_LanesType)(models.OpaqueModel)
unbox(_LanesType)(lambda _type, _object, c: NativeValue(c.context.get_dummy_value()))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        part = ir.VectorType(element, vector.part)
        super().__init__(manager, vector, ir.ArrayType(part, vector.count // vector.part))


class Lanes:
    """A length that is known at compile time."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._numba_type_ = _LanesType(count)


lanes = functools.cache(Lanes)


@intrinsic
def length(_typing: Any, width: Any) -> Any:
    """The number that `width` stands for."""
    return types.intp(width), lambda context, *_: context.get_constant(types.intp, width.count)


@intrinsic(prefer_literal=True)
def times(_typing: Any, width: Any, count: Any) -> Any:
    """`count` times the length `width`."""
    longer = _LanesType(width.count * count.literal_value)
    return longer(width, count), lambda context, *_: context.get_dummy_value()


@intrinsic
def in_registers(_typing: Any, count: Any, vector: Any) -> Any:
    """Whether the registers have room for `count` such vectors at once."""
    most = register_bytes() // (vector.count * vector.dtype.bitwidth // 8)

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.icmp_signed("<=", args[0], args[0].type(most))

    return types.boolean(count, vector), generate


@intrinsic(prefer_literal=True)
def scratch(_typing: Any, like: Any, count: Any) -> Any:
    """Room on the stack for `count` elements of the array `like`, good within the caller."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), count.literal_value)

    return types.CPointer(like.dtype)(like, count), generate


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of args[0][args[1], ...], for as many indices as the array has axes."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    index = [
        context.cast(builder, args[axis], signature.args[axis], types.intp)
        for axis in range(1, kind.ndim + 1)
    ]
    return cgutils.get_item_pointer(context, builder, kind, array, index, wraparound=False)


def _shuffle(builder: Any, vector: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_I32, len(picks)), picks)
    )


def _parts(context: Any, builder: Any, value: Any, kind: Any, vector: _VectorType) -> list[Any]:
    """The LLVM vectors of `value` if it is a vector, else of that number in every lane."""
    if isinstance(kind, _VectorType):
        return list(cgutils.unpack_tuple(builder, value))
    blank = ir.Constant(context.get_value_type(vector).element, ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return [_shuffle(builder, first, [0] * vector.part)] * (vector.count // vector.part)


def _places(
    context: Any, builder: Any, signature: Any, args: Any, vector: _VectorType
) -> list[Any]:
    """The addresses of a vector's parts, if it lies at the element that the arguments name."""
    pointer = context.get_value_type(vector).element.as_pointer()
    first = builder.bitcast(_address(context, builder, signature, args), pointer)
    return [builder.gep(first, [_I32(part)]) for part in range(vector.count // vector.part)]


@intrinsic
def at(_typing: Any, array: Any, i: Any) -> Any:
    """array[i], without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, i), generate


@intrinsic
def cell(_typing: Any, array: Any, i: Any, j: Any) -> Any:
    """array[i, j], without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, i, j), generate


@intrinsic
def load(_typing: Any, array: Any, i: Any, j: Any, width: Any) -> Any:
    """array[i, j : j + width] as a vector."""
    vector = _VectorType(array.dtype, width.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = _places(context, builder, signature, args, vector)
        size = array.dtype.bitwidth // 8
        return cgutils.pack_array(builder, [builder.load(place, align=size) for place in places])

    return vector(array, i, j, width), generate


@intrinsic
def add_pairs(_typing: Any, array: Any, i: Any, j: Any, weights: Any, c: Any, sums: Any) -> Any:
    """The int32 `sums`, with array[i, j + 2·l :][:2] · weights[c:][:2] added in each lane l.

    The array is int8 and the weights int16, for which most processors have an instruction.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = 2 * sums.part
        wide = ir.VectorType(_I32, count)
        narrow = ir.VectorType(ir.IntType(8), count).as_pointer()
        first = builder.bitcast(_address(context, builder, signature, args), narrow)
        start = builder.gep(context.make_array(weights)(context, builder, args[3]).data, [args[4]])
        pair = builder.load(builder.bitcast(start, _I32.as_pointer()), align=2)
        pairs = _parts(context, builder, pair, types.int32, sums)[0]
        factors = builder.sext(builder.bitcast(pairs, ir.VectorType(ir.IntType(16), count)), wide)
        parts = []
        for number, part in enumerate(cgutils.unpack_tuple(builder, args[5])):
            codes = builder.load(builder.gep(first, [_I32(number)]), align=1)
            products = builder.mul(builder.sext(codes, wide), factors)
            even, odd = (_shuffle(builder, products, range(half, count, 2)) for half in (0, 1))
            parts.append(builder.add(part, builder.add(even, odd)))
        return cgutils.pack_array(builder, parts)

    return sums(array, i, j, weights, types.intp, sums), generate


@intrinsic
def store(_typing: Any, array: Any, i: Any, j: Any, vector: Any) -> Any:
    """Write `vector` to array[i, j:]."""
    if array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = _places(context, builder, signature, args, vector)
        for part, place in zip(cgutils.unpack_tuple(builder, args[3]), places, strict=True):
            builder.store(part, place, align=array.dtype.bitwidth // 8)

    return types.void(array, i, j, vector), generate


@intrinsic
def prefetch(_typing: Any, array: Any, i: Any, j: Any, width: Any) -> Any:
    """Ask for the cache lines that `load` with these arguments will read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _I32, _I32, _I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # Past a few lines the processor follows the row by itself.
        for offset in range(0, min(width.count * array.dtype.bitwidth // 8, 8 * LINE), LINE):
            builder.call(hint, [builder.gep(start, [_I32(offset)]), _I32(0), _I32(3), _I32(1)])

    return types.void(array, i, j, width), generate


@intrinsic
def full(_typing: Any, like: Any, value: Any, width: Any) -> Any:
    """A vector of the element type of the array `like`, with `value` in every lane."""
    vector = _VectorType(like.dtype, width.count)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _parts(context, builder, args[1], value, vector))

    return vector(like, value, width), generate


@intrinsic
def dot(_typing: Any, left: Any, right: Any) -> Any:
    """The inner product of two vectors."""
    if left != right:
        return None

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums: list[Any] = []
        # Long rows need more than one chain of additions.
        chains = 1 + left.count // (8 * left.part)
        for a, b in zip(*(cgutils.unpack_tuple(builder, vector) for vector in args), strict=True):
            term = builder.fmul(a, b, flags=["contract"])
            if len(sums) == chains:
                term = builder.fadd(sums.pop(0), term, flags=["contract"])
            sums.append(term)
        total = functools.reduce(builder.fadd, sums)
        while (half := total.type.count // 2) > 0:
            low = range(half)
            high = range(half, 2 * half)
            total = builder.fadd(_shuffle(builder, total, low), _shuffle(builder, total, high))
        return builder.extract_element(total, _I32(0))

    return left.dtype(left, right), generate


@intrinsic
def each(typing: Any, function: Any, count: Any, arguments: Any) -> Any:
    """(function(0, *arguments), ..., function(count - 1, *arguments)): a loop unrolled."""
    call = typing.resolve_function_type(function, (types.intp, *arguments), {})
    results = types.UniTuple(call.return_type, count.count)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[2]), arguments, call.args[1:], strict=True)
        rest = [context.cast(builder, *argument) for argument in given]
        run = context.get_function(function, call)
        numbers = [context.get_constant(types.intp, i) for i in range(count.count)]
        return context.make_tuple(builder, results, [run(builder, [i, *rest]) for i in numbers])

    return results(function, count, arguments), generate


@intrinsic
def transpose(_typing: Any, square: Any) -> Any:
    """The transpose of a tuple of n vectors of length n, where n fills a cache line."""
    n = square.count

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rows = [builder.extract_value(args[0], [i, 0]) for i in range(n)]
        kind = ir.VectorType(_I32, n)
        halves = [[half + i // 2 + n * (i % 2) for i in range(n)] for half in (0, n // 2)]
        for _ in range(n.bit_length() - 1):  # each riffle moves one bit of the row to the column
            pairs = zip(rows[: n // 2], rows[n // 2 :], strict=True)
            rows = [
                builder.shuffle_vector(a, b, ir.Constant(kind, picks))
                for a, b in pairs
                for picks in halves
            ]
        return context.make_tuple(
            builder, square, [cgutils.pack_array(builder, [row]) for row in rows]
        )

    return square(square), generate


@intrinsic
def any_reaches(_typing: Any, vector: Any, level: Any) -> Any:
    """Whether any lane is at least `level`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pairs = zip(
            cgutils.unpack_tuple(builder, args[0]),
            _parts(context, builder, args[1], level, vector),
            strict=True,
        )
        compare = builder.icmp_signed if vector.dtype == types.int32 else builder.fcmp_ordered
        reached = functools.reduce(builder.or_, (compare(">=", *pair) for pair in pairs))
        bits = ir.IntType(vector.part)
        return builder.icmp_unsigned("!=", builder.bitcast(reached, bits), bits(0))

    return types.boolean(vector, level), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors, or on a vector and a number."""

    @intrinsic
    def operation(_typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _VectorType) else right

        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            sides = (
                _parts(context, builder, *side, vector)
                for side in zip(args, (left, right), strict=True)
            )
            return cgutils.pack_array(
                builder, [emit(builder, *pair) for pair in zip(*sides, strict=True)]
            )

        return vector(left, right), generate

    return operation


def _define(name: str, *operators: Any) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))

    def select(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, _VectorType) or isinstance(right, _VectorType):
            return lambda left, right: operation(left, right)
        return None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(select)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
