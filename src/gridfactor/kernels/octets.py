"""Eight bytes of text at a time, as one little-endian number. Nothing here checks bounds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline

PADDING = 8  # bytes by which an array must go on past the last that matters

_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)


def _place(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())


@intrinsic
def load(_typing: Any, array: Any, i: Any) -> Any:
    """array[i : i + 8]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_place(context, builder, signature, args), align=1)

    return types.uint64(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, i: Any, octet: Any) -> Any:
    """array[i : i + 8] = octet."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _place(context, builder, signature, args), align=1)

    return types.void(array, types.intp, types.uint64), generate


@intrinsic
def first_flagged(_typing: Any, flags: Any) -> Any:
    """The place of the first byte that is not zero, or 8."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.lshr(builder.cttz(args[0], ir.IntType(1)(0)), args[0].type(3))

    return types.int64(types.uint64), generate


@inline
def below(octet: Any, limit: int) -> Any:
    """A flag on the first byte under `limit`, which is at most 128, and perhaps on later ones."""
    return (octet - _ONES * np.uint64(limit)) & ~octet & _HIGH_BITS


@inline
def equal(octet: Any, byte: int) -> Any:
    """A flag on the first byte with this value, and perhaps on later ones."""
    return below(octet ^ _ONES * np.uint64(byte), 1)


@inline
def leading(array: Array, i: int, count: int) -> Any:
    """Up to eight of `count` bytes from i, where `count` is positive."""
    surplus = np.uint64(8 * (8 - min(count, 8)))
    return load(array, i) << surplus >> surplus


@inline
def copy(source: Array, first: int, count: int, target: Array, start: int) -> None:
    """Copy `count` bytes, and up to seven more."""
    for i in range(0, count, 8):
        store(target, start + i, load(source, first + i))


@inline
def digits(octet: Any) -> tuple[int, int]:
    """How many decimal digits come first, and the number that they make."""
    values = octet ^ _ONES * np.uint64(0x30)
    count = first_flagged((values | (values + _ONES * np.uint64(0x76))) & _HIGH_BITS)
    # With the digits at the top, join neighbours into pairs, then fours, then all eight.
    shift = np.uint64(4 * (8 - count))
    values = values << shift << shift
    values = (values * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    values = (values * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    number: Any = np.int64(values * np.uint64(10_000 << 32 | 1) >> np.uint64(32))
    return count, number
