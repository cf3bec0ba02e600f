import re
import sys

import pytest
from support import ROOT, launch


@pytest.mark.parametrize(
    ("either_mpi", "ranks"),
    [("mpich", 3), ("mpich", 4), ("mpich", 6), pytest.param("openmpi", 4, marks=pytest.mark.slow)],
    indirect=["either_mpi"],
)
def test_the_parallel_tests_pass_on_real_ranks(either_mpi, ranks):
    # Under `-m mpi4py`, a rank that fails aborts the others.
    pytest_run = "-m", "pytest", "--only-mpi", "-xq", "-p", "no:cacheprovider"
    # Six ranks are slow on few cores, and what they add is the 2x3 and 3x2 grids.
    pytest_run += ("-k", "test_grid.py or six_ranks") * (ranks == 6)
    # What another library can get wrong is the exchanges, and these use every kind.
    pytest_run += ("-k", "test_grid.py or test_halo.py or hosts or test_matrices") * bool(
        either_mpi
    )
    out = launch(
        sys.executable, "-m", "mpi4py", *pytest_run, ranks=ranks, cwd=ROOT, env=either_mpi
    ).stdout
    assert len(re.findall(r"\d+ passed", out)) == ranks
    assert "skipped" not in out
