import re
import sys

import pytest
from support import ROOT, launch


@pytest.mark.parametrize("ranks", [3, 4, 6])
def test_the_parallel_tests_pass_on_real_ranks(ranks, either_mpi):
    # Under `-m mpi4py`, a rank that fails aborts the others.
    pytest_run = "-m", "pytest", "--only-mpi", "-xq", "-p", "no:cacheprovider"
    out = launch(
        sys.executable, "-m", "mpi4py", *pytest_run, ranks=ranks, cwd=ROOT, env=either_mpi
    ).stdout
    assert len(re.findall(r"\d+ passed", out)) == ranks
    assert "skipped" not in out
