"""Weights by the kind of event, and decay with age."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

from gridfactor import ImplicitALS, InputError, load
from gridfactor.devices.threads import ThreadPool

RNG = np.random.default_rng(0)
WEIGHTS = {"view": 1, "cart": 3, "buy": 10, "ping": 0}
LOG = pd.DataFrame(
    {
        "timestamp": 1_700_000_000 + 3600 * np.arange(400),
        "visitorid": RNG.integers(20, size=400),
        "event": RNG.choice(list(WEIGHTS), 400),
        "itemid": RNG.integers(15, size=400),
    }
)
MODEL = ImplicitALS(3, alpha=1, reg=1, dtype="float64", event_weights=WEIGHTS)


def summed(log, half_life=np.inf):
    days = (log.timestamp.max() - log.timestamp) / 86_400
    values = log.event.map(WEIGHTS) * 0.5 ** (days / half_life)
    return scipy.sparse.coo_array((values, (log.visitorid, log.itemid))).toarray()


def stored(model):
    rows = np.arange(20)
    i, j, values = model._whole().entries.of(ThreadPool(), rows).batch(rows)
    return scipy.sparse.coo_array((values, (i, j))).toarray()


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "dates"])
def test_values_are_the_weights_of_the_events_halved_with_age(form, tmp_path):
    data = tmp_path / "log"
    if form == "dates":
        LOG.assign(timestamp=pd.to_datetime(LOG.timestamp, unit="s")).to_csv(data, index=False)
    elif form != "frame":
        getattr(LOG, f"to_{form}")(data, index=False)
    model = clone(MODEL).set_params(half_life=4).fit(LOG if form == "frame" else data)
    truth = clone(MODEL).set_params(event_weights=None).fit(summed(LOG, 4))
    assert_allclose(model.row_factors_, truth.row_factors_, atol=1e-9)


@pytest.mark.parametrize("sweeps", [0, 1])
@pytest.mark.parametrize("late", [slice(300, 400), slice(100, 200)], ids=["later", "belated"])
def test_an_update_ages_what_the_model_has(sweeps, late, tmp_path):
    clone(MODEL).set_params(half_life=4).fit(LOG.drop(LOG.index[late])).save(tmp_path / "m.h5")
    model = load(tmp_path / "m.h5").partial_fit(LOG[late], sweeps=sweeps)
    assert_allclose(stored(model), summed(LOG, 4))
    assert model.latest_time_ == LOG.timestamp.max()
    assert model.evaluate(LOG.drop(columns="timestamp"), include_seen=True)["recall"] > 0


@pytest.mark.mpi
def test_ranks_weigh_and_age_alike(comm):
    model = clone(MODEL).set_params(half_life=4, comm=comm).fit(LOG[:300][comm.rank :: comm.size])
    model.partial_fit(LOG[300:] if comm.rank == 1 else LOG[:0])
    assert_allclose(stored(model), summed(LOG, 4))


def test_what_has_all_but_decayed_is_still_seen():
    model = ImplicitALS(3, event_weights=WEIGHTS, half_life=0.001).fit(LOG)
    assert model.recommend(n=99).height == (summed(LOG) == 0).sum()


def test_an_update_in_another_unit_of_time_is_refused():
    model = clone(MODEL).set_params(half_life=4).fit(LOG)
    with pytest.raises(InputError, match="its latest time is 20240501"):
        model.partial_fit(LOG.assign(timestamp=20240501))


def test_a_visit_may_name_its_events():
    model = clone(MODEL).fit(LOG)
    assert model.recommend(items={3: "buy", 4: "view"}).equals(model.recommend(items={3: 10, 4: 1}))


@pytest.mark.parametrize(
    ("data", "given", "message"),
    [
        (LOG, {"event_weights": "view=1,buy=2,cart=1"}, "the event 'ping' has no weight"),
        (LOG, {"event_weights": "view"}, "events with weights"),
        (LOG.drop(columns="event"), {}, "cannot tell which column has the events"),
        (np.ones((3, 3)), {}, "no names of events"),
        (LOG.assign(timestamp=1000 * LOG.timestamp), {"half_life": 1}, "seconds since 1970"),
        (LOG.assign(timestamp=LOG.timestamp.shift(1, fill_value=4e9)), {"half_life": 1}, "future"),
        (LOG.assign(event="share"), {}, "the event 'share' has no weight"),
        (LOG, {"half_life": 1, "min_value": 2}, "cannot be compared with min_value"),
        (LOG, {"time_column": "timestamp"}, "only with holdout_by time or half_life"),
    ],
)
def test_what_cannot_be_weighed_is_refused(data, given, message):
    with pytest.raises(InputError, match=message):
        clone(MODEL).set_params(**given).fit(data)


def test_an_unknown_event_in_a_file_is_named_with_its_line(tmp_path):
    LOG.assign(event=LOG.event.mask(LOG.index == 250, "wish")).to_csv(tmp_path / "a", index=False)
    with pytest.raises(InputError, match="line 252: the event 'wish'"):
        clone(MODEL).fit(tmp_path / "a")
