"""A device that is as strict as a GPU about which arrays are its own, and computes on the CPU.

It lets a machine without a GPU check everything but the GPU's kernels.
"""

import contextlib
import functools

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.sparse import Systems


def _own(thing):
    """What is inside the device's arrays. The host's are refused."""
    if isinstance(thing, list | tuple):
        return type(thing)(map(_own, thing))
    assert not (isinstance(thing, np.ndarray) and thing.ndim), "the host's array on the device"
    return thing.inside if isinstance(thing, Held) else thing


def _held(thing):
    if isinstance(thing, list):
        return list(map(_held, thing))
    return Held(thing) if isinstance(thing, np.ndarray | np.generic) else thing


def _strict(function):
    def call(*arguments, **named):
        return _held(function(*_own(arguments), **{n: _own(v) for n, v in named.items()}))

    return call


class Held(NDArrayOperatorsMixin):
    def __init__(self, inside):
        self.inside = inside

    def __array__(self, *_, **__):
        raise AssertionError("the device's array on the host")

    def __array_ufunc__(self, ufunc, method, *arguments, **named):
        return _strict(getattr(ufunc, method))(*arguments, **named)

    def __array_function__(self, function, _, arguments, named):
        return _strict(function)(*arguments, **named)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "itemsize", "nbytes"):
            return getattr(self.inside, name)
        if name in ("astype", "copy", "sum"):
            return _strict(getattr(self.inside, name))
        raise AttributeError(name)

    def __getitem__(self, index):
        return Held(self.inside[index])

    def __setitem__(self, index, value):
        self.inside[index] = _own(value)

    def __len__(self):
        return len(self.inside)

    def __float__(self):
        return float(self.inside)


def _on_own(function):
    """A kernel for the device's arrays, whose result is the host's."""
    return lambda *arguments: function(*_own(arguments))


class _RowKernels:
    def __init__(self, kernels):
        self._kernels = kernels

    def solve(self, *_):
        return None

    def __getattr__(self, name):
        return _on_own(getattr(self._kernels, name))


class _Rows:
    """Copies the values when they are first used, and again only when told that they changed."""

    def __init__(self, cpu, block, *sizes):
        self._copied = functools.cache(lambda: cpu.hold((*block[:2], block[2].copy()), *sizes))
        self.values_changed = self._copied.cache_clear

    def multiply(self, rows, columns, panel, out, add, _):
        self._copied().multiply(rows, columns, _own(panel), _own(out), add, None)

    def row_kernels(self, systems):
        arrays = _own(systems.panel), _own(systems.diagonal)
        systems = Systems(systems.is_implicit, systems.alpha_or_mean, *arrays)
        return _RowKernels(self._copied().row_kernels(systems))


class StandIn:
    name = "stand-in"
    on_host = Cpu.on_host

    def __init__(self, pool):
        self._cpu = Cpu(pool)
        self.pool = self.host_pool = pool
        self.memory = pool.memory
        self.candidates = self._cpu.candidates

    def __getattr__(self, name):
        return _on_own(getattr(self._cpu, name))

    def zeros(self, *shape):
        return Held(self._cpu.zeros(*shape))

    def put(self, array):
        return Held(np.array(array, order="C"))

    def get(self, array):
        return array.inside.copy() if isinstance(array, Held) else array

    @contextlib.contextmanager
    def for_mpi(self, sent, received, is_summed=False):
        incoming = np.empty(received.shape, received.dtype)
        yield self.get(sent), incoming
        received[...] = Held(incoming) if isinstance(received, Held) else incoming

    def pack(self, source, rows, out):
        out[:] = source[rows]

    def add_to(self, source, rows, out):
        out[rows] += source

    def multiplier(self, *arguments):
        return _on_own(self._cpu.multiplier(*arguments))

    def sweeper(self, *arguments):
        return _on_own(self._cpu.sweeper(*arguments))

    def hold(self, *arguments):
        return _Rows(self._cpu, *arguments)


@contextlib.contextmanager
def open_stand_in(world, pool):
    yield StandIn(pool)
