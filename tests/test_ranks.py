import re
import sys

import pytest
from support import ROOT, launch

SWEEPS = "any_grid.py or degenerate.py or labels.py or checkpoints.py or fits.py or further_rows"


@pytest.mark.parametrize(
    ("either_mpi", "ranks", "chosen"),
    [
        pytest.param("mpich", 4, "", id="all on 4"),
        # Those that go through every model meet groups of three on 6 ranks.
        pytest.param("mpich", 3, f"not ({SWEEPS})", id="uneven shares on 3"),
        pytest.param("mpich", 6, "test_grid.py or six_ranks", id="the grids 2x3 and 3x2"),
        pytest.param(
            "openmpi",
            4,
            "test_grid.py or test_halo.py or hosts or test_matrices",
            id="every kind of exchange under Open MPI",
            marks=pytest.mark.slow,
        ),
    ],
    indirect=["either_mpi"],
)
def test_the_parallel_tests_pass_on_real_ranks(either_mpi, ranks, chosen):
    # Under `-m mpi4py`, a rank that fails aborts the others.
    pytest_run = "-m", "pytest", "--only-mpi", "-xq", "-p", "no:cacheprovider", "-k", chosen
    out = launch(
        sys.executable, "-m", "mpi4py", *pytest_run, ranks=ranks, cwd=ROOT, env=either_mpi
    ).stdout
    assert len(re.findall(r"\d+ passed", out)) == ranks
    assert "skipped" not in out
