"""A panel of only the rows that a block touches (Kaya, Kannan and Ballard, 2018)."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces
from gridfactor.kernels.arrays import Array, Finder, offsets


@dataclass(frozen=True)
class _Stage:
    """One exchange: which rows go to each rank, and the run of the panel that comes from each."""

    sent: Array
    sent_counts: Array
    received: slice
    received_counts: Array

    @property
    def is_idle(self) -> bool:
        """Whether this rank neither sends nor receives."""
        return len(self.sent) == 0 and self.received.start == self.received.stop

    @classmethod
    def asking(cls, group: Group, wanted: Array, ranks: Array, first: int) -> _Stage:
        """Ask these rising ranks for these rows, to go in the panel from `first`. Collective."""
        counts = np.bincount(ranks, minlength=group.size)
        return cls(
            sent=group.alltoall(wanted.astype(np.int32), counts),
            sent_counts=group.alltoall(counts, np.ones(group.size, np.int64)),
            received=slice(first, first + len(wanted)),
            received_counts=counts,
        )


def _relays(group: Group) -> Array:
    """For each owner, the rank of this host that fetches its rows; or itself, if it is here."""
    hosts = group.hosts()
    here = np.flatnonzero(hosts == hosts[group.rank])
    by_host = np.argsort(hosts, kind="stable")
    relays = np.empty(group.size, np.int64)
    relays[by_host] = here[np.arange(group.size) % len(here)]
    relays[here] = here
    return relays


class Halo(Axis):
    """The owned rows, followed by the ghosts: copies of the others' rows that are needed here.

    A row crosses the network once for a host. There one rank, its relay, takes it from the owner,
    and in a second stage passes it on. Sums go the other way. Every method is collective.
    """

    def __init__(self, grid: Grid, side: int, pieces: Pieces, touched: Array) -> None:
        """`touched` is the rising places in the band of the rows that this rank needs."""
        self._touched = touched
        super().__init__(grid, side, pieces)
        del self._touched

    def _make_panel(self) -> Array:
        group = self.group
        starts = offsets(self.counts)
        count = len(self.owned)

        def owners_of(places: Array) -> Array:
            return np.searchsorted(starts, places, side="right") - 1

        needed = self._touched[owners_of(self._touched) != group.rank]
        owners = owners_of(needed)
        relays = _relays(group)[owners]
        is_relayed = (relays != owners) & (relays != group.rank)
        by_relay = np.argsort(relays[is_relayed], kind="stable")
        relayed = needed[is_relayed][by_relay]
        second = _Stage.asking(group, relayed, relays[is_relayed][by_relay], 0)
        fetched = np.union1d(needed[~is_relayed], second.sent)
        owners = owners_of(fetched)
        self._first = _Stage.asking(group, fetched - starts[owners], owners, count)
        own = starts[group.rank] + np.arange(count)
        self._in_band = np.concatenate([own, fetched, relayed], dtype=np.int32)
        self._second = _Stage(
            sent=(count + np.searchsorted(fetched, second.sent)).astype(np.int32),
            sent_counts=second.sent_counts,
            received=slice(count + len(fetched), len(self._in_band)),
            received_counts=second.received_counts,
        )
        return self.allgather(self.owned)

    @property
    def is_owned_first(self) -> bool:
        return True

    @functools.cached_property
    def _finder(self) -> Finder:
        return Finder(self._in_band)

    def places_of(self, in_band: Array) -> Array:
        return self._finder.places(in_band)

    def _room(self, stage: _Stage, like: Array) -> Array:
        """Room for the rows that a stage sends."""
        if like.ndim == 1:
            return np.empty_like(like, shape=stage.sent.shape)
        return self.grid.room_for_message(len(stage.sent), like)

    @contextlib.contextmanager
    def _swapping(
        self, sent: Array, sent_counts: Array, received: Array, received_counts: Array
    ) -> Iterator[None]:
        device = self.grid.device
        with (
            device.for_mpi(sent, received) as (outgoing, incoming),
            self.group.swapping(outgoing, sent_counts, incoming, received_counts) as progress,
            device.pool.attending(progress),
        ):
            yield

    @contextlib.contextmanager
    def _fetching(self, stage: _Stage, source: Array, panel: Array) -> Iterator[None]:
        device = self.grid.device
        packed = self._room(stage, source)
        with self.grid.clock("exchange"):
            if source.ndim == 1:
                packed[:] = source[stage.sent]
            else:
                spans = device.pool.spans(len(packed), source.shape[1])
                device.pool.map(
                    device.pack, [(source, stage.sent[a:b], packed[a:b]) for a, b in spans]
                )
        with self._swapping(
            packed, stage.sent_counts, panel[stage.received], stage.received_counts
        ):
            yield

    @contextlib.contextmanager
    def _summing(self, stage: _Stage, partial: Array, target: Array) -> Iterator[None]:
        device = self.grid.device
        packed = self._room(stage, partial)
        with self._swapping(
            partial[stage.received], stage.received_counts, packed, stage.sent_counts
        ):
            yield
        with self.grid.clock("exchange"):
            # A rank sends a row once, so one rank's rows can be added in any order.
            for first, end in pairwise(np.unique(offsets(stage.sent_counts)).tolist()):
                sums = packed[first:end]
                places = stage.sent[first:end]
                if partial.ndim == 1:
                    target[places] += sums
                else:
                    spans = device.pool.spans(len(sums), partial.shape[1])
                    device.pool.map(
                        device.add_to, [(sums[a:b], places[a:b], target) for a, b in spans]
                    )

    @contextlib.contextmanager
    def fetching(self, owned: Array, panel: Array) -> Iterator[None]:
        with self._fetching(self._first, owned, panel):
            yield
        if not self._second.is_idle:
            with self._fetching(self._second, panel, panel):
                pass

    @contextlib.contextmanager
    def summing(self, partial: Array, owned: Array) -> Iterator[None]:
        if not self._second.is_idle:
            with self._summing(self._second, partial, partial):
                pass
        with self._summing(self._first, partial, owned):
            yield

    def allgather(self, owned: Array) -> Array:
        if owned.ndim == 1:
            owned = self.group.in_common_type(owned)
            panel = np.empty(len(self._in_band), owned.dtype)
        else:
            panel = self.panel_for(owned)
        with self.fetching(owned, panel):
            panel[: len(owned)] = owned
        return panel

    def reduce_scatter(self, partial: Array, owned: Array) -> None:
        with self.summing(partial, owned):
            owned[:] = partial[: len(owned)]

    def only(self, chosen: Array) -> tuple[Axis, Array]:
        first = self.group.counts(int(chosen.sum()))[: self.group.rank].sum()
        in_band = self.allgather(np.where(chosen, first + chosen.cumsum() - 1, -1))
        pieces = Pieces.of(self.grid.world, self.owned[chosen])
        halo = Halo(self.grid, self.side, pieces, np.sort(in_band[in_band >= 0]))
        return halo, Finder(in_band).places(halo._in_band)
