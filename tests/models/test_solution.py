"""Looking at a model between iterations does not change its fit."""

import pytest
from every_model import MODELS, fit, input_for
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import assert_same_fit

from gridfactor.models import loop

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("dense", [False, True])
def test_asking_for_the_solution_after_each_iteration_changes_nothing(model, dense, monkeypatch):
    def watched(model, max_iter, tol, callbacks, history):
        callbacks = [lambda model, _: model.solution(), *callbacks]
        return loop.iterate(model, max_iter, tol, callbacks, history)

    monkeypatch.setattr("gridfactor.matrix.sampled._LEAST", 3)
    model = clone(model).set_params(n_components=4, dtype="float64", max_iter=10, tol=0)
    x = input_for(model, dense=dense)
    truth = fit(clone(model), x)
    monkeypatch.setattr("gridfactor.jobs.run.iterate", watched)
    fit(model, x)
    assert_array_equal(model.history_["objective"], truth.history_["objective"])
    assert_same_fit(model, truth)
