"""Cgroups, Slurm's cores, ulimits and a full disk behind stdout."""

import math
import os

import pytest
from support import after, launch, power_law

from gridfactor import ImplicitALS
from gridfactor.grid import cgroup, memory
from gridfactor.grid.cores import fair_share
from gridfactor.grid.group import Group

V2 = "1 0 0:1 / /cg rw shared:9 - cgroup2 cgroup2 rw"
V1 = """1 0 0:1 {0} /cpu rw - cgroup cgroup rw,cpu,cpuacct
2 0 0:2 {0} /mem rw - cgroup none rw,memory"""

# /proc/self/cgroup, /proc/self/mountinfo, the groups' files, and the cores and bytes allowed.
TREES = {
    "v2, limited above": (
        "0::/job/step",
        V2,
        {
            "cg/job/cpu.max": "250000 100000",
            "cg/job/step/cpu.max": "max 100000",
            "cg/job/memory.max": "5000",
            "cg/job/step/memory.max": "9000",
            "cg/other/memory.max": "1",
        },
        (2.5, 5000),
    ),
    "v2, in a container": (
        "0::/",
        V2,
        {"cg/cpu.max": "3 1", "cg/memory.max": "max"},
        (3, math.inf),
    ),
    "v1, beside v2": (
        "3:cpuset:/x\n2:cpu,cpuacct:/a/b\n1:memory:/c/d\n0::/",
        V1.format("/") + "\n" + V2,
        {
            "cpu/a/cpu.cfs_quota_us": "200000",
            "cpu/a/cpu.cfs_period_us": "50000",
            "cpu/a/b/cpu.cfs_quota_us": "-1",
            "cpu/a/b/cpu.cfs_period_us": "100000",
            "mem/c/memory.limit_in_bytes": "7000",
            "mem/c/d/memory.limit_in_bytes": "9223372036854771712",
        },
        (4, 7000),
    ),
    "v1, in a container": (
        "2:cpu,cpuacct:/docker/a\n1:memory:/docker/a",
        V1.format("/docker/a"),
        {
            "cpu/cpu.cfs_quota_us": "2",
            "cpu/cpu.cfs_period_us": "1",
            "mem/memory.limit_in_bytes": "8",
        },
        (2, 8),
    ),
    "none": ("", "", {}, (math.inf, math.inf)),
}
FIT = "als", "r.csv", "-k", 3, "-o", "m.h5"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(cgroup, "_ROOT", tmp_path)
    (tmp_path / "r.csv").write_text("".join(f"{i % 20},{i % 13},1\n" for i in range(90)))


@pytest.mark.parametrize(("groups", "mounts", "files", "limits"), TREES.values(), ids=TREES)
def test_the_tightest_cgroup_holds(tmp_path, groups, mounts, files, limits):
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (cgroup.cores(), cgroup.memory()) == limits
    assert fair_share(Group()) == int(min(limits[0], 16))
    if math.isfinite(limits[1]):
        assert memory.allowance(2) == limits[1] / 2


def test_a_task_takes_its_own_cores_and_a_batch_script_all_of_its_node(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "6")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert fair_share(Group()) == 6
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    assert fair_share(Group()) == 3


def under(limit, *command, status):
    return launch("bash", "-c", f'ulimit -c 0 {limit}; exec "$@"', "-", *command, status=status)


@pytest.mark.parametrize("limit", ["-v 900000", "-v 1200000", "-d 450000"])
def test_a_fit_runs_under_a_tight_ulimit(limit):
    under(limit, "gridfactor", *FIT, status=0)


@pytest.mark.parametrize(
    ("limit", "flags"),
    [("-v 60000", ()), ("-v 899999", ()), ("-d 100000", ()), ("-v 1000000", ("--threads", 32))],
)
def test_too_low_a_ulimit_is_refused(limit, flags):
    (line,) = under(limit, "gridfactor", *FIT, *flags, status=2).stderr.splitlines()
    assert f"error: ulimit {limit}" in line


@pytest.mark.parametrize(
    "fault", ["os.abort()", "(mmap.mmap(-1, 800 << 20), __import__('llvmlite.binding'))"]
)
def test_a_library_that_runs_out_under_a_ulimit_gets_one_line(fault):
    text = f"import mmap, os, gridfactor.cli.info as i; i.info.callback = lambda **_: {fault}"
    (line,) = under("-v 900000", *after(text), "info", "m.h5", status=1).stderr.splitlines()
    assert "out of memory" in line
    assert "ulimit -v 900000" in line


@pytest.mark.parametrize(
    "arguments", ["", "--help", "info m.h5 --json", "recommend m.h5 --user 1", "recommend m.h5"]
)
def test_a_full_disk_behind_stdout_gets_one_line(arguments):
    ImplicitALS(3).fit(power_law(300, 31)).save("m.h5")
    errors = launch("bash", "-c", f"gridfactor {arguments} >/dev/full", status=1).stderr
    assert [line for line in errors.splitlines() if "compiling" not in line] == [
        "gridfactor: error: cannot write to standard output: no space left on device"
    ]
