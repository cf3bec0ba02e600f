"""No rank holds all the rows or their ids, and that changes no result."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from support import on_root, power_law

from gridfactor import ImplicitALS, load
from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.recommend import Wanted, recommend
from gridfactor.families import configure
from gridfactor.io.store import model_file
from gridfactor.jobs.fit import Watchers, fit_to_file
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.update import update

pytestmark = pytest.mark.mpi


def fit_file(comm, folder, **options):
    options = configure("als", {"k": 4, "max_iter": 2, "threads": 1} | options)
    fit_to_file(options, folder / "old.csv", folder / "m.h5", comm, Watchers())


def update_file(comm, folder):
    with OpenModel.open(folder / "m.h5", comm, 1, leaves_row_ids=True) as use:
        model_file.save(
            update(use, folder / "new.csv", {}, None, Watchers()), folder / "updated.h5"
        )


def lists(comm, folder, users=None):
    with OpenModel.open(folder / "m.h5", comm, 1, leaves_row_ids=True) as use:
        yield from recommend(use.world, use.device, Catalogue(use.fitted), users, None, Wanted(2))


@pytest.mark.parametrize(
    ("old_id", "new_id"),
    [("{}", "{}"), ("u{}", "u{}"), ("{}", "u{}")],
    ids=["integers", "text", "integers, then text"],
)
@pytest.mark.filterwarnings("ignore:.*are now text")
def test_ranks_use_a_file_as_one_process_uses_the_model(
    comm, shared_path, monkeypatch, old_id, new_id
):
    monkeypatch.setattr("gridfactor.io.store.stored_ids._RUN", 7)
    x = power_law(90, 20).tocoo()
    users = [old_id.format(2 * row + 2) for row in x.row]
    newcomers = [new_id.format(number) for number in (1, 55, 55, 999)]
    old = pl.DataFrame({"user": users, "item": x.col, "value": x.data})
    new = pl.DataFrame({"user": [users[0], users[-1], *newcomers], "item": [0, 77, 1, 77, 2, 0]})
    on_root(comm, old.write_csv, shared_path / "old.csv")
    on_root(comm, new.with_columns(value=2).write_csv, shared_path / "new.csv")
    truth = ImplicitALS(4, max_iter=2, dtype="float64").fit(shared_path / "old.csv")

    fit_file(comm, shared_path, dtype="float64")
    for chosen in (None, truth.row_ids_[[-1, 0, 7, 6]].tolist()):
        found = pl.concat(lists(comm, shared_path, chosen))
        if comm.rank == 0:
            assert_frame_equal(found, truth.recommend(chosen, n=2))

    update_file(comm, shared_path)
    updated = load(shared_path / "updated.h5")
    truth.partial_fit(shared_path / "new.csv")
    assert_array_equal(updated.row_ids_, truth.row_ids_)
    assert_allclose(updated.row_factors_, truth.row_factors_, atol=1e-6)
    assert_allclose(updated.col_factors_, truth.col_factors_, atol=1e-6)
    assert_frame_equal(updated.recommend(n=2), truth.recommend(n=2), abs_tol=1e-6)
    comm.Barrier()


def peak_of(action, *arguments):
    tracemalloc.start()
    try:
        action(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_what_further_rows_cost_is_shared_among_the_ranks(comm, shared_path, monkeypatch):
    monkeypatch.setattr("gridfactor.io.root.BATCH", 4096)
    monkeypatch.setattr("gridfactor.io.store.stored_ids._RUN", 512)

    def peaks(comm, folder):
        return np.array([peak_of(action, comm, folder) for action in (fit_file, update_file)])

    def both(count):
        rows = np.arange(count)
        old = pl.DataFrame({"user": rows, "item": rows % 50}).with_columns(
            user=pl.format("user-{}", "user")
        )
        (own := shared_path / str(comm.rank)).mkdir(exist_ok=True)
        for folder in (own, shared_path) if comm.rank == 0 else (own,):
            old.write_csv(folder / "old.csv")
            old.head(9).write_csv(folder / "new.csv")
        comm.Barrier()
        return np.array([peaks(None, own), peaks(comm, shared_path)])

    both(100)  # imports and compiles
    alone, spread = both(30_000) - both(10_000)
    assert (spread * comm.size / alone < [1.5, 2]).all()  # all the ids on a rank would be more
    comm.Barrier()
