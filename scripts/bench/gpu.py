"""One GPU, against the host's cores and against plain PyTorch, in turn in this process."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

import gridfactor
from bench import data, peers
from bench.harness import Bench, table

_ITERATIONS = 15


def _seconds(call: Callable[[], Any], times: int) -> float:
    """The median of so many calls."""
    spent = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        spent.append(time.perf_counter() - began)
    return statistics.median(spent)


def _in_turn(bench: Bench, *runs: Callable[[], Any]) -> Any:
    """The median of what each run measures, after a round that compiles."""
    rounds = [[run() for run in runs] for _ in range(1 + bench.rounds)]
    return [np.median(measured, axis=0) for measured in zip(*rounds[1:], strict=True)]


def _fitting(model: Any, x: Any) -> Callable[[], tuple[float, float]]:
    """A run that gives the seconds of the median iteration, and of the whole fit."""

    def run() -> tuple[float, float]:
        whole = _seconds(lambda: model.fit(x), 1)
        return np.median(model.history_["seconds"]), whole

    return run


def _on_both(model: Any) -> list[Any]:
    return [clone(model).set_params(device=device) for device in ("cuda", "cpu")]


def _ms(*seconds: float) -> list[str]:
    return [f"{1e3 * each:.3g}" for each in seconds]


def _ratings(bench: Bench) -> list[Any]:
    shapes = [data.twenty_million(bench.smoke), (400_000, 40_000, 20_000_000)]
    return [data.load(data.ratings(bench.folder, *shape)) for shape in shapes[: 2 - bench.smoke]]


def _als(bench: Bench, x: Any, k: int, rate: float) -> tuple[list[str], list[str]]:
    from bench import plain

    how = {"alpha": peers.ALPHA, "reg": peers.REG}
    models = _on_both(gridfactor.ImplicitALS(k, max_iter=_ITERATIONS, tol=0, **how))
    peer = plain.Als(x, k, **how)
    start = peer.x, peer.y

    def plainly() -> float:
        (peer.x, peer.y), peer.iteration = start, 0
        return _seconds(peer.step, _ITERATIONS)

    gpu, cpu, theirs = _in_turn(bench, *(_fitting(model, x) for model in models), plainly)
    factors = [(plain.tensor(m.row_factors_), plain.tensor(m.col_factors_)) for m in models]
    losses = [peer.rows.objective(*pair, peers.REG) for pair in (*factors, (peer.x, peer.y))]
    floor = (2 * 8 * x.nnz + 3 * 4 * k * sum(x.shape)) / rate
    name = f"Implicit ALS, {data.describe(x, '').strip()}, k = {k}"
    return (
        [
            name,
            *_ms(gpu[0], floor, theirs),
            f"{theirs / gpu[0]:.1f}",
            *_ms(cpu[0]),
            f"{losses[0] / losses[2]:.4f}",
        ],
        [name, f"{gpu[1]:.3g}", f"{cpu[1]:.3g}", f"{abs(losses[0] / losses[1] - 1):.0e}"],
    )


def _hals(bench: Bench, rate: float) -> tuple[list[str], list[str]]:
    from bench import plain

    x, k, iterations = data.parts(bench, (70_000, 784)), 32, 50
    models = _on_both(gridfactor.NMF(k, max_iter=iterations, tol=0))
    errors = []

    def plainly() -> float:
        peer = plain.Hals(x, k)
        seconds = _seconds(peer.step, iterations)
        errors.append(peer.error())
        return seconds

    gpu, cpu, theirs = _in_turn(bench, *(_fitting(model, x) for model in models), plainly)
    floor = (2 * x.nbytes + 3 * 4 * k * sum(x.shape)) / rate
    ours = [model.relative_error_**2 for model in models]
    name = f"NMF by HALS, dense {data.describe(x, '').strip()}, k = {k}"
    return (
        [
            name,
            *_ms(gpu[0], floor, theirs),
            f"{theirs / gpu[0]:.1f}",
            *_ms(cpu[0]),
            f"{ours[0] / errors[-1] ** 2:.4f}",
        ],
        [name, f"{gpu[1]:.3g}", f"{cpu[1]:.3g}", f"{abs(ours[0] / ours[1] - 1):.0e}"],
    )


def _symmetric(bench: Bench) -> Iterator[list[str]]:
    points = data.parts(bench, (20_000, 40)) ** 4
    x = points @ points.T
    for sketch in ("none", "compress"):
        models = _on_both(gridfactor.SymNMF(16, sketch=sketch, max_iter=50, tol=0))
        gpu, cpu = _in_turn(bench, *(_fitting(model, x) for model in models))
        ours, theirs = (model.summary_["objective"] for model in models)
        name = f"SymNMF, sketch {sketch}, dense {data.describe(x, '').strip()}, k = 16"
        yield [name, f"{gpu[1]:.3g}", f"{cpu[1]:.3g}", f"{abs(ours / theirs - 1):.0e}"]


def _recommending(bench: Bench, x: Any) -> None:
    from bench import plain

    model, lists = gridfactor.ImplicitALS(64, device="cuda").fit(x), {}

    def ours(device: str) -> None:
        lists[device] = model.set_params(device=device).recommend(n=10)["item"].to_numpy()

    def plainly() -> None:
        lists["plain"] = plain.top_n(x, model.row_factors_, model.col_factors_, 10).ravel()

    calls = lambda: ours("cuda"), lambda: ours("cpu"), plainly
    seconds = _in_turn(bench, *(lambda call=call: _seconds(call, 1) for call in calls))
    names = "gridfactor, GPU", f"gridfactor, {bench.cores} cores", "PyTorch, items only"
    same = [f"{np.mean(found == lists['cuda']):.3%}" for found in lists.values()]
    table(
        f"Every user's top 10, {data.describe(x)}, k = 64.",
        ["", "Seconds", "Places with the GPU's item"],
        zip(names, (f"{each:.3g}" for each in seconds), same, strict=True),
    )


def speed(bench: Bench) -> None:
    import cupy

    from bench import plain

    size = 1 << (20 if bench.smoke else 33)
    rate = size / _seconds(plain.copy_rate(size), 21)
    matrices, cores = _ratings(bench), f"{bench.cores} cores"
    cases = [_als(bench, x, k, rate) for x in matrices for k in (64, 128)]
    iterations, fits = zip(*cases, _hals(bench, rate), strict=True)
    print(
        f"One {plain.torch.cuda.get_device_name()}, which copies {rate / 1e12:.2f} TB/s, read and "
        f"written; CuPy {cupy.__version__}, PyTorch {plain.torch.__version__}."
    )
    table(
        "Milliseconds of the median iteration.",
        ["", "GPU", "Floor", "PyTorch", "Lead over PyTorch", cores, "Objective over PyTorch's"],
        iterations,
    )
    table(
        "Seconds of the whole fit, from a matrix in the host's memory.",
        ["", "GPU", cores, "Relative difference in the objective"],
        [*fits, *_symmetric(bench)],
    )
    _recommending(bench, matrices[-1])
