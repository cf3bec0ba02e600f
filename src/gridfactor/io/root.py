"""One file, written by rank 0 while all ranks take part."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.outputs import check_writable, claiming, replacing, writing
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import BATCH
from gridfactor.matrix.spread_ids import exchanged, packed, unpacked

_TEXT_COST = 32  # numbers that take the room of one id as text

Write = Callable[..., None]
"""write(action, *arguments) runs action(file, *arguments) on rank 0. Collective."""

Writer = Callable[[IO[bytes]], object]


class _Closable(Protocol):
    def close(self) -> None: ...


def check_output(world: Group, output: PathLike, *inputs: object) -> None:
    """Refuse an output that could not be written, or that belongs to an input. Collective.

    Inputs that are not paths are passed over.
    """
    with world.agree():
        if world.rank == 0:
            check_writable(output, [path for path in inputs if isinstance(path, str | os.PathLike)])


@contextlib.contextmanager
def claimed(world: Group, output: PathLike, *inputs: object) -> Iterator[None]:
    """Check an output, and keep other writers from it throughout this block. Collective."""
    check_output(world, output, *inputs)
    with contextlib.ExitStack() as stack:
        with world.agree():
            if world.rank == 0:
                stack.enter_context(claiming(output))
        yield


@contextlib.contextmanager
def written_by_root(
    world: Group, path: PathLike, opener: Callable[[Path], _Closable]
) -> Iterator[Write]:
    """Replace `path` by what is written in this block. Every rank hears of a failure."""
    file = None

    def write(action: Callable[..., object], *arguments: object) -> None:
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


def write_file(world: Group, path: PathLike, action: Callable[..., object], *more: object) -> None:
    """Replace `path` by what action(file, *more) writes to a binary file on rank 0. Collective."""
    with written_by_root(world, path, lambda name: name.open("wb")) as write:
        write(action, *more)


def write_set(
    world: Group, files: Mapping[str, Writer | None], inputs: Sequence[PathLike]
) -> list[str]:
    """Replace files that belong together, once all are written, and return their names. Collective.

    A file with no writer is one that an earlier set may have had, and is deleted.
    """
    written = {path: writer for path, writer in files.items() if writer}
    stale = [path for path in files if path not in written and world.any(os.path.isfile(path))]
    for path in (*written, *stale):
        check_output(world, path, *inputs)
    with world.agree(), contextlib.ExitStack() as stack:
        if world.rank == 0:
            for path, writer in written.items():
                with writing(path), stack.enter_context(replacing(path)).open("wb") as file:
                    writer(file)
            for path in stale:
                with writing(path):
                    os.unlink(path)
    return list(written)


def in_order(world: Group, size: int, held: Array, array: Array) -> Iterator[tuple[int, Array]]:
    """Bounded runs of the `size` rows that the ranks hold, each with its first number, on rank 0.

    `held` numbers this rank's rows. Collective.
    """
    is_text = array.dtype == object
    step = max(1, 2 * BATCH // (_TEXT_COST if is_text else math.prod(array.shape[1:])))
    order = np.argsort(held, kind="stable")
    rising = held[order]
    if world.size == 1 and np.array_equal(rising, held):
        yield from ((first, array[first : first + step]) for first in range(0, size, step))
        return
    for first in range(0, size, step):
        part = order[slice(*np.searchsorted(rising, [first, first + step]))]
        if world.size == 1:
            yield first, array[part]
            continue
        rows = unpacked(exchanged(world.gather, packed(array[part])))
        yield first, rows[np.argsort(world.gather(held[part]))]
