"""Splitting a list of entries into those to train on and those to test on."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridfactor.analysis import splits
from gridfactor.errors import InputError
from gridfactor.grid.group import Comm, Group
from gridfactor.io.tables import Table, frame_of, to_root
from gridfactor.jobs.problem import read_any
from gridfactor.jobs.session import session
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries
from gridfactor.options.splitting import Splitting


def _masks(world: Group, entries: Entries, options: Splitting) -> list[Array]:
    if options.last is not None:
        return splits.last_of_each(world, entries, options.last, (options.seed, 5))
    assert options.share is not None
    if options.by == "time":
        return splits.latest(world, entries, options.share)
    return splits.at_random(world, entries, options.share, (options.seed, 5))


def _table(world: Group, entries: Entries, masks: list[Array], is_timed: bool) -> Table:
    """The chosen entries in the input's order. Whole numbers are written as such."""
    has_values = len(entries.read_as.get("columns", ())) != 2
    numbers = {"value": [batch.values for batch in entries.batches]} if has_values else {}
    numbers |= {"timestamp": entries.times} if is_timed else {}
    for name, parts in numbers.items():
        if not world.any(
            any((part % 1).any() or abs(part).max(initial=0) > 1e18 for part in parts)
        ):
            numbers[name] = [part.astype(np.int64) for part in parts]
    users, items = map(entries.labels, (0, 1))
    for place, mask in enumerate(masks):
        batch = entries.batches[place].where(mask)
        columns = {"user": users[batch.rows], "item": items[batch.columns]}
        columns |= {name: parts[place][mask] for name, parts in numbers.items()}
        yield to_root(world, frame_of(columns))


@contextlib.contextmanager
def split(data: object, options: Splitting, comm: Comm) -> Iterator[tuple[Table, Table]]:
    """The two tables, for training and for testing. Collective."""
    with session(comm, options.threads) as (world, pool):
        entries = read_any(world, pool, data, replace(options, dtype="float64"), triples=True)
        if not isinstance(entries, Entries):
            raise InputError(f"{entries.name} is a table, and split needs a list of entries")
        entries.pad_batches(world)
        entries.times += [np.empty(0)] * (len(entries.batches) - len(entries.times))
        tested = _masks(world, entries, options)
        trained = [~mask for mask in tested]
        yield (
            _table(world, entries, trained, options.is_timed),
            _table(world, entries, tested, options.is_timed),
        )
