"""Only the rows that a block touches travel, and owners follow the structure of the matrix."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import assert_same_fit, share_of

from gridfactor import ImplicitALS, SymNMF
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.halo import Halo
from gridfactor.grid.pieces import deal
from gridfactor.grid.ranges import Ranges
from gridfactor.matrix.locality import partition
from gridfactor.matrix.source import Batch


def communities(size, count, mixing, degree=5):
    """A symmetric matrix whose communities are scattered over its order."""
    rng = np.random.default_rng(0)
    rows = rng.integers(0, size, degree * size)
    near = rows % count + count * rng.integers(0, size // count, len(rows))
    columns = np.where(rng.random(len(rows)) < mixing, rng.integers(0, size, len(rows)), near)
    order = rng.permutation(size)
    x = scipy.sparse.coo_array((np.ones(len(rows)), (order[rows], order[columns])), (size, size))
    return (x + x.T).sign().tocoo()


def parts_of(world, x, parts):
    mine = slice(world.rank, None, world.size)
    edges = [Batch.of(x.row[mine], x.col[mine], x.data[mine], np.dtype(np.float32))]
    return partition(world, ThreadPool(), edges, x.sum(axis=1) + 1.0, parts)


@pytest.mark.mpi
@pytest.mark.parametrize("size", [2, 61])
def test_a_halo_fetches_and_sums_the_rows_that_it_touches(comm, grids, hosts, size):
    wanted = np.random.default_rng(0).random((comm.size, size)) < 0.4
    wanted[1] = False
    for shape in grids:
        with Grid.open(Group(comm), ThreadPool(), shape) as grid:
            band = Axis(
                grid,
                0,
                pieces := deal(np.ones(size, int)[Ranges.even(grid.world, size).mine], grid),
            )
            halo = Halo(grid, 0, pieces, np.flatnonzero(wanted[comm.rank, band.panel]))
            panel = halo.allgather(np.outer(halo.owned, np.ones(8)))
            assert_array_equal(panel[:, 5], halo.panel)
            assert set(band.panel[wanted[comm.rank, band.panel]]) <= set(halo.panel)
            peers = wanted.reshape(*shape, size)[comm.rank // shape[1]]
            assert set(halo.panel) <= {*np.flatnonzero(peers.any(axis=0)), *halo.owned}
            panel[:] = wanted[comm.rank, halo.panel, None]
            halo.reduce_scatter(panel, sums := np.empty((len(halo.owned), 8)))
            assert_array_equal(sums[:, 2], peers.sum(axis=0)[halo.owned])


@pytest.mark.parametrize("parts", [2, 7])
def test_parts_weigh_alike_and_cut_few_edges(parts):
    x = communities(6000, 60, mixing=0.05)
    labels = parts_of(Group(), x, parts)
    loads = np.bincount(labels, x.sum(axis=1) + 1)
    assert len(loads) == parts
    assert loads.max() <= 1.07 * loads.mean()
    assert np.mean(labels[x.row] != labels[x.col]) < 0.12


def test_a_graph_without_structure_gets_no_parts():
    assert parts_of(Group(), communities(3000, 1, mixing=1, degree=25), 4) is None


def test_a_coarsest_graph_that_is_still_large_is_given_up(monkeypatch):
    monkeypatch.setattr("gridfactor.matrix.locality._LARGEST", 10)
    assert parts_of(Group(), communities(6000, 60, mixing=0.05), 2) is None


@pytest.mark.mpi
def test_many_ranks_share_a_part(comm, hosts, monkeypatch):
    monkeypatch.setattr("gridfactor.matrix.locality._MOST_PARTS", 3)
    x = communities(600, 12, mixing=0.03).tocsr()
    model = SymNMF(16, max_iter=3, dtype="float64")
    spread = clone(model).set_params(comm=comm).fit(share_of(x, comm))
    assert "partition" in spread.summary_["seconds"]
    assert_same_fit(spread.gather(), model.fit(x))


@pytest.mark.mpi
@pytest.mark.parametrize("model", [SymNMF(16), ImplicitALS(16)], ids=repr)
def test_on_several_hosts_less_is_exchanged_for_the_same_fit(comm, model, request, monkeypatch):
    monkeypatch.setattr("gridfactor.matrix.locality._SMALL", 5000)  # so some levels are spread
    x = communities(3000, 30, mixing=0.03).tocsr()
    model = clone(model).set_params(max_iter=3, dtype="float64", comm=comm, grid=(comm.size, 1))
    dealt = clone(model).fit(share_of(x, comm)).gather()
    request.getfixturevalue("hosts")
    local = model.fit(share_of(x, comm)).gather()
    assert_same_fit(local, dealt)
    volumes = [sum(fitted.summary_["bytes_per_iteration"]) for fitted in (local, dealt)]
    assert volumes[0] < 0.6 * volumes[1]
