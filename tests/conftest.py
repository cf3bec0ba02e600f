"""One suite runs in one process and on ranks: test_ranks.py starts the tests marked mpi."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import HAS_GPU, OPEN_MPI


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--trials", type=int, default=4, help="how many fits to kill and resume")
    parser.addoption(
        "--devices",
        default="cpu,cuda",
        help="where the models' own tests run: any of cpu, cuda (if there is a GPU) and stand-in",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: installs the package, or runs a large input")
    config.addinivalue_line("markers", "six_ranks: runs on 6 ranks as well as on 3 and 4")
    config.addinivalue_line("markers", "gpu: runs only where CuPy finds a GPU")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if bool(item.get_closest_marker("mpi")) != config.getoption("--only-mpi"):
            return False
        if item.get_closest_marker("gpu") and not HAS_GPU:
            return False
        return config.getoption("--slow") or not item.get_closest_marker("slow")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def pytest_generate_tests(metafunc):
    if "trial" in metafunc.fixturenames:
        metafunc.parametrize("trial", range(metafunc.config.getoption("--trials")))
    if "each_device" in metafunc.fixturenames:
        names = metafunc.config.getoption("--devices").split(",")
        metafunc.parametrize("each_device", list(map(_on_device, names)), indirect=True)


def _on_device(name):
    return pytest.param(name, marks=[pytest.mark.gpu] if name == "cuda" else [])


def _stand_in_for_the_gpu(monkeypatch):
    from stand_in import open_stand_in

    monkeypatch.setattr("gridfactor.grid.placement._open_gpu", open_stand_in)


@pytest.fixture(params=[_on_device("stand-in"), _on_device("cuda")])
def gpu(request, monkeypatch):
    """The device "cuda" is in turn a stand-in for a GPU, and a real one."""
    if request.param == "stand-in":
        _stand_in_for_the_gpu(monkeypatch)


@pytest.fixture
def each_device(request, monkeypatch):
    """Estimators fit and rank on each device in turn, where that has their solver."""
    from gridfactor.errors import InputError
    from gridfactor.estimators import base
    from gridfactor.families import configure
    from gridfactor.jobs.open_model import OpenModel

    def configure_for_gpu(model, given, spell):
        try:
            return configure(model, given | {"device": "cuda"}, spell)
        except InputError:
            return configure(model, given, spell)

    if request.param == "stand-in":
        _stand_in_for_the_gpu(monkeypatch)
    if request.param != "cpu":
        monkeypatch.setattr(base, "configure", configure_for_gpu)
        monkeypatch.setattr(
            base.Estimator,
            "_ranking",
            lambda model: OpenModel.open(model._whole(), None, None, "cuda"),
        )


@pytest.fixture(scope="session")
def programs():
    """Skip a test that needs programs which are missing. CI installs them, so there it fails."""

    def require(*names, root=False):
        missing = [
            name for name in names if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
        ]
        missing += ["root"] * (root and os.geteuid() != 0)
        if missing:
            (pytest.fail if "CI" in os.environ else pytest.skip)(f"needs {', '.join(missing)}")

    return require


@pytest.fixture(params=["mpich", pytest.param("openmpi", marks=pytest.mark.slow)])
def either_mpi(request, programs):
    """The variables that choose each MPI in turn."""
    if request.param == "mpich":
        return {}
    programs("mpiexec.openmpi")
    return OPEN_MPI


@pytest.fixture(params=[512, 2048], ids=["avx2", "avx512"])
def any_tiles(request, monkeypatch):
    """The tiles of each kind of processor in turn, whatever this one is."""
    from gridfactor.kernels import dense

    monkeypatch.setattr(dense, "register_bytes", lambda: request.param)


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture
def grids(comm):
    """Every grid of the ranks."""
    return [(r, comm.size // r) for r in range(1, comm.size + 1) if comm.size % r == 0]


@pytest.fixture
def hosts(monkeypatch):
    """Any group's ranks take themselves to be on hosts of two, and send many small messages."""
    monkeypatch.setattr(
        "gridfactor.grid.group.Group.hosts", lambda group: np.arange(group.size) // 2 * 2
    )
    monkeypatch.setattr("gridfactor.grid.group.MESSAGE", 400)


@pytest.fixture
def shared_path(comm):
    """A folder that all ranks see."""
    folder = Path(comm.bcast(tempfile.mkdtemp() if comm.rank == 0 else None))
    yield folder
    if comm.rank == 0:
        shutil.rmtree(folder)


@pytest.fixture
def real_data():
    if "GRIDFACTOR_DATA" not in os.environ:
        pytest.skip("GRIDFACTOR_DATA does not name the folder of real data")
    return Path(os.environ["GRIDFACTOR_DATA"])
