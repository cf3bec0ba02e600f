"""Giving each rank its device."""

import contextlib
import importlib

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.group import Group


def _require_cupy() -> None:
    try:
        importlib.import_module("cupy")
    except ImportError as error:
        cause = next(filter(str.strip, str(error.__cause__ or error).splitlines()), "")
        raise InputError(
            f"the device cuda needs CuPy ({cause}): install the extra [cuda], or use the device cpu"
        ) from None


def _open_gpu(world: Group, pool: ThreadPool) -> contextlib.AbstractContextManager[Device]:
    if world.size > 1:
        raise InputError("the device cuda works in one process, and not on several ranks")
    _require_cupy()
    from gridfactor.devices import cuda

    return cuda.opened(cuda.current(), pool)


def open_device(
    world: Group, pool: ThreadPool, name: str | None
) -> contextlib.AbstractContextManager[Device]:
    """The rank's cores, or for "cuda" a GPU. Collective."""
    return _open_gpu(world, pool) if name == "cuda" else contextlib.nullcontext(Cpu(pool))
