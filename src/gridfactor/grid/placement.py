"""Giving each rank its device."""

import contextlib
import importlib
from collections.abc import Iterator

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid import launch
from gridfactor.grid.group import Group


def _require_cupy() -> None:
    try:
        importlib.import_module("cupy")
    except ImportError as error:
        cause = next(filter(str.strip, str(error.__cause__ or error).splitlines()), "")
        raise InputError(
            f"the device cuda needs CuPy ({cause}): install the extra [cuda], or use the device cpu"
        ) from None


@contextlib.contextmanager
def _open_gpu(world: Group, pool: ThreadPool) -> Iterator[Device]:
    """A host's ranks take its visible GPUs in turn."""
    with world.agree():
        _require_cupy()
    from gridfactor.devices import cuda

    with world.split(None) as host:
        with world.agree():
            gpu = cuda.choose(host.rank if host.size > 1 else None)
        sharers = host.share(gpu.pci_bus_id).count(gpu.pci_bus_id)
    is_direct = world.size > 1 and launch.is_cuda_aware()
    with cuda.opened(gpu, pool, sharers, is_direct) as device:
        yield device


def open_device(
    world: Group, pool: ThreadPool, name: str | None
) -> contextlib.AbstractContextManager[Device]:
    """The rank's cores, or for "cuda" a GPU. Collective."""
    return _open_gpu(world, pool) if name == "cuda" else contextlib.nullcontext(Cpu(pool))
