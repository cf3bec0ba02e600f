"""The R × C grid of ranks, as in MPI-FAUN (Kannan, Ballard and Park, 2018)."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from numpy.typing import DTypeLike

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.clock import Clock
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array

Shape = tuple[int, int]


def check_shape(shape: Shape, ranks: int) -> None:
    """Refuse a grid that does not have a place for each rank."""
    rows, columns = shape
    if rows * columns != ranks:
        have = "there is 1" if ranks == 1 else f"there are {ranks}"
        raise InputError(f"a {rows}x{columns} grid needs {rows * columns} ranks, but {have}")


@dataclass(frozen=True)
class Grid:
    """Rank i·C + j is at (i, j). `along_row` is the ranks (i, ·), `along_column` is (·, j).

    `pool` works on the host's arrays. Factors and panels are on `device`.
    """

    shape: Shape
    world: Group
    along_row: Group
    along_column: Group
    pool: ThreadPool
    device: Device
    _packed: dict[tuple[int, DTypeLike], Array] = field(default_factory=dict)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, world: Group, pool: ThreadPool, shape: Shape, device: Device | None = None
    ) -> Iterator[Grid]:
        """Arrange the ranks of `world`. Collective, on entering and on leaving."""
        check_shape(shape, world.size)
        i, j = divmod(world.rank, shape[1])
        with world.split(i) as along_row, world.split(j) as along_column:
            yield cls(
                shape=shape,
                world=world,
                along_row=along_row,
                along_column=along_column,
                pool=pool,
                device=device or Cpu(pool),
            )

    def room_for_message(self, count: int, like: Array) -> Array:
        """Room for `count` rows like those given. All exchanges share it, so one runs at a time."""
        kind = like.shape[1], like.dtype
        if kind not in self._packed or len(self._packed[kind]) < count:
            self._packed.clear()
            self._packed[kind] = self.device.zeros(count, *kind)
        return self._packed[kind][:count]

    @property
    def clock(self) -> Clock:
        """This rank's time by phase."""
        return self.world.clock
