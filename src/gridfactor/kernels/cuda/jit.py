"""Compiling and launching, and what every kernel's threads need.

A kernel's threads come in warps of 32, and each warp has one task. It sees an array as flat.
"""

import warnings
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types, _internal_types

WARP = 32
ALL_LANES = 0xFFFFFFFF
_WARPS = 4  # in a block of threads


def _compiled(function: Callable[..., Any], device: bool) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "experimental"
        return jit.rawkernel(device=device)(function)


def in_rawkernel(function: Callable[..., Any]) -> Any:
    """Compile `function` into the kernels that call it. CuPy warns of a decorator's other names."""
    return _compiled(function, device=True)


def rawkernel(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function` a kernel, to be called with the number of warps before its own arguments.

    Warps come in blocks, so a few more than that may start.
    """
    compiled = _compiled(function, device=False)

    def launch(warps: int, *arguments: Any) -> None:
        if warps > 0:
            compiled((-(-warps // _WARPS), 1, 1), (WARP, _WARPS, 1), tuple(map(_flat, arguments)))

    return launch


def _flat(argument: Any) -> Any:
    if not isinstance(argument, cupy.ndarray):
        return argument
    assert argument.flags.c_contiguous  # or the kernel would get a copy
    return argument.ravel()


class _LocalArray(_cuda_types.ArrayBase):
    def __init__(self, dtype: np.dtype, size: int) -> None:
        super().__init__(_cuda_types.Scalar(dtype), 1)
        self._size = size

    def declvar(self, name: str, _initial: Any) -> str:
        return f"{self.child_type} {name}[{self._size}]"


class _Registers(_internal_types.BuiltinFunc):
    """registers(dtype, size) is a thread's own array, which CuPy has no public way to declare.

    It stays in registers if it is small, and the loops that index it are unrolled.
    """

    def call_const(self, env: Any, dtype: np.dtype, size: int) -> Any:
        name = env.get_fresh_variable_name(prefix="_own")
        kind = _LocalArray(dtype, size)
        env.decls[name] = env.locals[name] = _internal_types.Data(name, kind)
        return _internal_types.Data(name, _cuda_types.Ptr(kind.child_type))


registers: Any = _Registers()


@in_rawkernel
def this_warp() -> Any:
    """The number of this thread's warp."""
    return np.int64(jit.blockIdx.x) * _WARPS + np.int64(jit.threadIdx.y)


@in_rawkernel
def this_lane() -> Any:
    """This thread's place in its warp."""
    return np.int32(jit.threadIdx.x)


@in_rawkernel
def lane_sum(value: Any, nearest: int, span: int) -> Any:
    """The sum over lanes `nearest` apart within a run of `span`. The whole warp must call it."""
    while nearest < span:
        value += jit.shfl_xor_sync(ALL_LANES, value, nearest)
        nearest *= 2
    return value
