"""What cannot run on a GPU is refused, and never moved to the CPU."""

import importlib.util
import sys

import numpy as np
import pytest
from support import after, gridfactor, launch

from gridfactor import NMF, ImplicitALS, InputError, SymNMF


@pytest.fixture
def plays(tmp_path):
    (tmp_path / "plays.csv").write_text("user,item\n1,1\n1,2\n2,2\n3,3\n")
    return tmp_path / "plays.csv"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ImplicitALS(solver="cholesky"), "solver cholesky works only with device cpu"),
        (NMF(solver="bpp"), "solver bpp works only with device cpu"),
        (SymNMF(sketch="sample"), "sketch sample works only with device cpu"),
        (NMF(loss="kl"), "device of KL NMF must be cpu, not 'cuda'"),
        (NMF(masked=True), "device of masked NMF must be cpu, not 'cuda'"),
    ],
    ids=["cholesky", "bpp", "sample", "kl", "masked"],
)
def test_a_solver_that_the_gpu_lacks(model, message):
    with pytest.raises(InputError, match=message):
        model.set_params(device="cuda").fit(np.ones((3, 3)))


@pytest.mark.parametrize(("ranks", "message"), [(1, "needs CuPy"), (2, "works in one process")])
def test_without_cupy_or_on_several_ranks(plays, ranks, message):
    hide = "import sys; sys.modules['cupy'] = None"
    model = plays.with_name("model.h5")
    done = launch(
        *after(hide), "als", plays, "--device", "cuda", "-o", model, ranks=ranks, status=2
    )
    assert done.stderr.count(f"the device cuda {message}") == 1
    assert not model.exists()


def test_ranking_without_cupy(monkeypatch):
    model = ImplicitALS(2).fit(np.eye(3)).set_params(device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match="needs CuPy"):
        model.recommend()


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")
def test_without_a_gpu(plays):
    arguments = "als", plays, "--device", "cuda", "-o", plays.with_name("model.h5")
    done = gridfactor(*arguments, env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "needs a GPU, and none can be used" in done.stderr


@pytest.mark.gpu
def test_a_fit_that_cannot_fit_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr("gridfactor.grid.cost.Cost.least_device_memory", lambda *_: 2e12)
    with pytest.raises(InputError, match=r"needs at least 2,000.0 GB .* GB free on its "):
        NMF(2, device="cuda").fit(np.ones((3, 3)))


@pytest.mark.gpu
def test_a_gpu_that_fills_up(plays):
    arguments = "als", plays, "--device", "cuda", "-o", plays.with_name("model.h5")
    done = gridfactor(*arguments, env={"CUPY_GPU_MEMORY_LIMIT": "2048"}, status=1)
    assert "out of memory" in done.stderr
    assert " is full " in done.stderr
    assert "Traceback" not in done.stderr
