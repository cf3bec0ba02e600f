"""One file, written by rank 0 while all ranks take part."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, replacing, writing
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import BATCH

Write = Callable[..., None]
"""write(action, *arguments) runs action(file, *arguments) on rank 0. Collective."""


@contextlib.contextmanager
def written_by_root(world: Group, path: PathLike, opener: Callable[[Path], Any]) -> Iterator[Write]:
    """Replace `path` by what is written in this block. Every rank hears of a failure."""
    file = None

    def write(action: Callable[..., object], *arguments: Any) -> None:
        with world.agree(), writing(path):
            if world.rank == 0:
                action(file, *arguments)

    with contextlib.ExitStack() as stack:
        with world.agree(), writing(path):
            if world.rank == 0:
                file = opener(stack.enter_context(replacing(path)))
        try:
            yield write
            write(lambda file: file.close())
        finally:
            with contextlib.suppress(Exception):  # after a failed write, closing fails too
                if file is not None:
                    file.close()
        write(lambda _: stack.close())


def write_file(world: Group, path: PathLike, action: Callable[..., object], *more: Any) -> None:
    """Replace `path` by what action(file, *more) writes to a binary file on rank 0. Collective."""
    with written_by_root(world, path, lambda name: name.open("wb")) as write:
        write(action, *more)


def in_order(world: Group, size: int, held: Array, array: Array) -> Iterator[tuple[int, Array]]:
    """Bounded runs of the `size` rows that the ranks hold, each with its first number, on rank 0.

    `held` numbers this rank's rows. Collective.
    """
    step, order = max(1, 2 * BATCH // math.prod(array.shape[1:])), np.argsort(held, kind="stable")
    rising = held[order]
    for first in range(0, size, step):
        part = order[slice(*np.searchsorted(rising, [first, first + step]))]
        rows = world.gather(array[part])
        yield first, rows if world.size == 1 else rows[np.argsort(world.gather(held[part]))]
