"""Sorted ids that stay in their file, and are read a run at a time."""

import functools
from collections.abc import Iterator
from typing import Any, cast

import h5py
import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import Index

_RUN = 1 << 15  # ids


def _by_run(runs: Array) -> Iterator[tuple[slice, Array]]:
    """The ids of each run that is named, and the places that name it."""
    order = np.argsort(runs, kind="stable")
    named, firsts = np.unique(runs[order], return_index=True)
    for run, places in zip(named.tolist(), np.split(order, firsts[1:]), strict=False):
        yield slice(run * _RUN, (run + 1) * _RUN), places


class StoredIds:
    """Has an array's `dtype` and length, and is indexed like one."""

    def __init__(self, stored: h5py.Dataset) -> None:
        is_text = stored.dtype.kind in "OS"
        self._stored = stored.asstr() if is_text else stored
        self._size = len(stored)
        self.dtype = np.dtype(object) if is_text else stored.dtype

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, which: int | slice | Array) -> Any:
        if not isinstance(which, np.ndarray):
            return self._stored[which]
        ids = np.empty(len(which), self.dtype)
        for run, places in _by_run(which // _RUN):
            ids[places] = self[run][which[places] - run.start]
        return ids


def stored_ids(stored: h5py.Dataset) -> Array:
    """What stands for the array of a dataset's sorted ids, for as long as its file is open."""
    return cast(Array, StoredIds(stored))


class StoredIndex(Index):
    """Finds labels among `stored_ids`."""

    @functools.cached_property
    def _firsts(self) -> Array:
        return self.ids[::_RUN]

    def search(self, wanted: Array) -> Array:
        found = np.empty(len(wanted), np.int32)
        runs = np.maximum(np.searchsorted(self._firsts, wanted, side="right") - 1, 0)
        for run, places in _by_run(runs):
            within = Index(self.ids[run]).search(wanted[places])
            found[places] = np.where(within < 0, -1, within + run.start)
        return found
