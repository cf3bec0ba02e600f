import numpy as np
import polars as pl
import pytest
from sklearn.metrics import normalized_mutual_info_score

from gridfactor import InputError, SymNMF
from gridfactor.jobs import generate


@pytest.mark.mpi
def test_ranks_write_the_bytes_of_one_process(comm, shared_path, monkeypatch):
    monkeypatch.setattr("gridfactor.io.generate._RUN", 100)
    for write, suffix, settings in (
        (generate.ratings, ".csv.gz", (60, 50, 900, 3, 0.2)),
        (generate.graph, ".tsv", (70, 500, 4, 0.1)),
        (generate.lowrank, ".npy", (90, 30, 3, 0.1)),
    ):
        alone, together = shared_path / f"{comm.rank}{suffix}", shared_path / f"all{suffix}"
        write(None, str(alone), *settings)
        write(comm, str(together), *settings)
        assert alone.read_bytes() == together.read_bytes()
    comm.Barrier()


def test_ratings_are_distinct_skewed_and_follow_taste(tmp_path):
    generate.ratings(
        None, str(tmp_path / "r.csv"), 2000, 1000, 50_000, 5, 0.3, str(tmp_path / "g.csv")
    )
    ratings = pl.read_csv(tmp_path / "r.csv")
    assert ratings.height == ratings.select("user", "item").n_unique() == 50_000
    assert set(ratings["rating"]) == {1, 2, 3, 4, 5}
    for side in ("user", "item"):
        counts = ratings[side].value_counts()["count"]
        assert counts.max() > 10 * counts.median()
    groups = ratings.join(pl.read_csv(tmp_path / "g.csv"), left_on="user", right_on="id")
    assert normalized_mutual_info_score(groups["label"], groups["item"]) > 0.1


def test_planted_communities_can_be_found(tmp_path):
    generate.graph(None, str(tmp_path / "g.csv"), 1000, None, 5, 0.1, str(tmp_path / "l.csv"))
    found = SymNMF(5).fit_predict(tmp_path / "g.csv")
    assert normalized_mutual_info_score(pl.read_csv(tmp_path / "l.csv")["label"], found) > 0.95


def test_the_low_rank_matrix_has_that_rank(tmp_path):
    generate.lowrank(None, str(tmp_path / "a.npy"), 50, 40, 6, 0.0)
    a = np.load(tmp_path / "a.npy")
    assert (a.shape, np.linalg.matrix_rank(a), a.min()) == ((50, 40), 6, 0)


def test_more_entries_than_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="from 10 to 50 entries"):
        generate.ratings(None, str(tmp_path / "r.csv"), 10, 10, 90, 2, 0.3)
