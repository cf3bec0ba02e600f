import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import gridfactor, summary

from gridfactor import ImplicitALS, InputError, split

RNG = np.random.default_rng(0)
EVENTS = pd.DataFrame(
    {
        "user": [f"u{i}" for i in (40 ** RNG.random(600)).astype(int)],
        "item": RNG.integers(30, size=600),
        "value": RNG.integers(0, 6, 600),
        "timestamp": 1_700_000_000 + RNG.permutation(600),
    }
)
WAYS = [{"by": "random", "share": 0.3}, {"by": "time", "share": 0.1}, {"by": "user", "last": 3}]


def assert_split_is(tested, **how):
    for found, mask in zip(split(EVENTS, **how), (~tested, tested), strict=True):
        assert found.rows() == list(EVENTS[mask].itertuples(index=False, name=None))


def test_by_time_the_latest_share_is_tested_on():
    assert_split_is(EVENTS.timestamp >= 1_700_000_540, by="time", share=0.1)


def test_by_user_each_gives_their_last_and_keeps_at_least_one():
    times = EVENTS.groupby("user").timestamp
    tested = (times.rank(ascending=False) <= 3) & (times.transform("size") > 3)
    assert_split_is(tested, by="user", last=3)


def test_at_random_a_pair_stays_on_one_side():
    train, test = split(EVENTS, share=0.3)
    assert train.columns == ["user", "item", "value"]
    assert len(train) + len(test) == 600 and 120 < len(test) < 240
    assert train.join(test, ["user", "item"]).is_empty()
    assert not test.equals(split(EVENTS, share=0.3, seed=1)[1])


def test_a_fit_can_hold_out_its_share_of_what_a_split_has_left():
    train, _ = split(EVENTS, share=0.3)
    summary = ImplicitALS(2, holdout=0.3).fit(train).summary_
    assert summary["holdout"]["entries"] == pytest.approx(0.3 * summary["entries"], rel=0.3)


@pytest.mark.mpi
@pytest.mark.parametrize("how", WAYS, ids=lambda how: how["by"])
def test_ranks_split_as_one_process_does(comm, how):
    events = EVENTS.assign(timestamp=EVENTS.timestamp // 50 * 50).drop_duplicates(["user", "item"])
    share = events[300 * comm.rank : 300 * (comm.rank + 1)]
    for found, truth in zip(split(share, comm=comm, **how), split(events, **how), strict=True):
        assert_frame_equal(found, truth if comm.rank == 0 else truth.clear())


def test_the_command_writes_the_librarys_frames_and_spares_its_input(tmp_path):
    EVENTS.to_csv(tmp_path / "all.csv", index=False)
    command = "split", "all.csv", "--by", "user", "--train", "a.csv", "--test"
    made = summary(*command, "b.parquet", cwd=tmp_path)
    train, test = split(EVENTS, "user")
    assert_frame_equal(pl.read_csv(tmp_path / "a.csv"), train)
    assert_frame_equal(pl.read_parquet(tmp_path / "b.parquet"), test)
    assert made["test_entries"] == len(test)
    assert "also the input" in gridfactor(*command, "all.csv", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("data", "how", "message"),
    [
        (EVENTS, {"last": 2}, "last applies only with by user"),
        (EVENTS, {"by": "user", "last": 999}, "no user has more than 999"),
        (EVENTS[["user", "item"]], {"by": "time"}, "which column holds the time"),
        (np.ones((3, 3)), {}, "is a table"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(data, how, message):
    with pytest.raises(InputError, match=message):
        split(data, **how)
