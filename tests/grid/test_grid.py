import os
import platform
import threading

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import launch, share_of
from threadpoolctl import threadpool_info

from gridfactor import ImplicitALS, InputError
from gridfactor.devices.threads import ThreadPool
from gridfactor.families import configure
from gridfactor.grid.axis import Axis
from gridfactor.grid.cores import fair_share
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import deal
from gridfactor.grid.ranges import Ranges
from gridfactor.jobs.problem import cost_of


def cheapest(ranks, shape, entries, model="nmf", **given):
    family = configure(model, given)
    return cost_of(family, shape, entries).cheapest_grid(ranks, family.threads or 1)


def test_the_cheapest_grid_follows_the_shape():
    assert cheapest(16, (1000, 1000), None) == (4, 4)
    assert cheapest(16, (4000, 1000), None) == (8, 2)
    assert cheapest(7, (10, 1000), None) == (1, 7)


def test_with_many_threads_the_exchanges_decide():
    assert cheapest(4, (1_000_000, 5000), 50_000_000, "als", threads=16) == (4, 1)


def test_the_cheapest_grid_follows_the_solver():
    assert cheapest(4, (100_000, 90_000), 10_000_000, "nmf") == (2, 2)
    assert cheapest(4, (100_000, 90_000), 10_000_000, "als") == (4, 1)


class Watched:
    """A communicator that notes the largest buffer that it is given."""

    def __init__(self, comm):
        self.comm, self.largest = comm, 0

    def __getattr__(self, name):
        def call(*arguments):
            buffers = [a[0] if isinstance(a, list) else a for a in arguments]
            self.largest = max(self.largest, 0, *(getattr(b, "nbytes", 0) for b in buffers))
            return getattr(self.comm, name)(*arguments)

        return call


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(3))
def test_exchanges_go_in_bounded_pieces(comm, seed, monkeypatch):
    monkeypatch.setattr("gridfactor.grid.group.PIECE", 400)
    monkeypatch.setattr("gridfactor.grid.group.GATHERED", 400)
    rng, world = np.random.default_rng(seed), Group(watched := Watched(comm))
    counts = rng.integers(0, 40, (comm.size, comm.size)) * (rng.random(comm.size) < 0.8)
    counts[0, 0] = 50
    runs = [[rng.random((count, 3)) for count in row] for row in counts]
    mine = np.concatenate(runs[comm.rank])
    came = world.alltoall(mine, counts[comm.rank])
    assert_array_equal(came, np.concatenate([row[comm.rank] for row in runs]))
    assert_array_equal(world.allgather(runs[0][comm.rank]), whole := np.concatenate(runs[0]))
    total = comm.size * (comm.size + 1) / 2
    assert_allclose(world.allreduce(whole * (comm.rank + 1), float), total * whole)
    world.reduce_scatter(
        whole * (comm.rank + 1), counts[0], out := np.empty_like(runs[0][comm.rank])
    )
    assert_allclose(out, total * runs[0][comm.rank])
    assert 0 < watched.largest <= 400


@pytest.mark.mpi
def test_ranks_that_hold_different_types_exchange_one(comm):
    world, size = Group(comm), comm.size
    assert world.sum(sum([0.5] * comm.rank)) == size * (size - 1) / 4  # rank 0 has the integer 0
    numbers = np.array([comm.rank] * comm.rank, np.int32 if comm.rank else float)
    gathered = world.allgather(numbers)
    assert gathered.dtype == np.int32
    assert gathered.tolist() == [rank for rank in range(size) for _ in range(rank)]
    mixed = np.full(size, 0.1) if comm.rank else np.full(size, 7, np.int8)
    assert world.alltoall(mixed, np.ones(size, int)).tolist() == [7] + [0.1] * (size - 1)


def test_a_team_keeps_order_uses_its_threads_and_holds_blas_to_one():
    meeting = threading.Barrier(3, timeout=20)
    with ThreadPool.open(3) as pool:
        assert pool.map(lambda x: (meeting.wait(), x)[1], [(x,) for x in range(9)]) == list(
            range(9)
        )
        assert 1 in {
            library_pool["num_threads"]
            for library_pool in threadpool_info()
            if library_pool["user_api"] == "blas"
        }
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda x: 1 / x, [(x,) for x in range(-5, 5)])


def test_a_team_raises_the_first_jobs_error_whichever_thread_meets_it():
    def fail(number):
        meeting.wait()
        raise ValueError(number)

    meeting = threading.Barrier(3, timeout=20)
    with ThreadPool.open(3) as pool:
        for _ in range(50):
            with pytest.raises(ValueError, match="0"):
                pool.map(fail, [(0,), (1,), (2,)])


def test_one_process_takes_all_its_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 9}, raising=False)
    monkeypatch.setattr("gridfactor.grid.cgroup.cores", lambda: 99)
    assert fair_share(Group()) == 3


@pytest.mark.mpi
def test_ranks_share_the_cores_that_they_have_in_common(comm, monkeypatch):
    monkeypatch.setattr("gridfactor.grid.cgroup.cores", lambda: 99)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24), raising=False)
    assert fair_share(Group(comm)) == 24 // comm.size
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5 * comm.rank, 5 * comm.rank + 5))
    assert fair_share(Group(comm)) == 5


@pytest.mark.mpi
@pytest.mark.parametrize("rows", [2, 41])
def test_exchanges_move_each_row_between_its_owner_and_its_panels(comm, grids, rows):
    degrees = np.random.default_rng(0).integers(0, 9, rows)
    for shape in grids:
        with Grid.open(Group(comm), ThreadPool(), shape) as grid:
            for side in (0, 1):
                axis = Axis(grid, side, deal(degrees[Ranges.even(grid.world, rows).mine], grid))
                assert sorted(np.concatenate(comm.allgather(axis.owned))) == list(range(rows))
                owned = np.outer(axis.owned, np.ones(8))
                panel = axis.allgather(owned)
                assert_array_equal(panel[:, 3], axis.panel)
                axis.reduce_scatter(panel, owned)
                assert_allclose(owned[:, 0], axis.owned * shape[1 - side])


@pytest.mark.mpi
def test_an_error_on_one_rank_is_raised_on_all(comm):
    with pytest.raises(InputError, match="from 1"), Group(comm).agree():
        if comm.rank > 0:
            raise InputError(f"from {comm.rank}")


@pytest.mark.mpi
def test_blocks_of_sorted_power_law_data_are_balanced(comm, grids):
    rng = np.random.default_rng(0)
    rows, columns = ((2000 ** rng.random(60_000)).astype(int) for _ in range(2))
    x = scipy.sparse.csr_array((np.ones(60_000), (rows, columns)))
    for grid in grids:
        model = ImplicitALS(2, max_iter=1, comm=comm, grid=grid).fit(share_of(x, comm))
        blocks = model.summary_["block_entries"]
        assert sum(blocks) == x.nnz
        assert max(blocks) <= 1.1 * np.mean(blocks)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is asked")
def test_memory_that_was_freed_in_small_pieces_is_given_back():
    script = """
import numpy as np
from gridfactor.grid import memory
resident = lambda: 4096 * int(open("/proc/self/statm").read().split()[1])
pieces = [np.ones(8000) for _ in range(3000)]
del pieces[:-1]
before = resident()
memory.give_back(3000 * 64000)
print(before - resident())
"""
    assert int(launch("python", "-c", script).stdout) > 150e6
