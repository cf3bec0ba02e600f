"""The report's figures."""

import io
from typing import TYPE_CHECKING, cast

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import Entries

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gridfactor.analysis.stability import Choice
    from gridfactor.io.store.summary import Summary

_BLUE = "#2b5fa8"
_ORANGE = "#d9792b"
SCREEN_DPI = 96
_CELLS = 400  # on each side of a graph's picture


def figure_class() -> type[Figure]:
    """matplotlib's Figure, or a refusal that names the extra."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError("drawing needs matplotlib: install gridfactor's extra [plot]") from None
    return Figure


def _figure(width: float, height: float) -> Figure:
    return figure_class()((width, height), layout="constrained")


def _axes(x: str, y: str, width: float = 3.3, height: float = 2.5) -> Axes:
    axes = _figure(width, height).subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
    return axes


def _of(axes: Axes) -> Figure:
    return cast("Figure", axes.figure)


def image(figure: Figure, kind: str) -> bytes:
    """The figure as a png, svg or pdf file, with twice the dots of a screen."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=2 * SCREEN_DPI)
    return file.getvalue()


def convergence(fitted: Fitted) -> Figure:
    """The objective by iteration, and any held-out score."""
    axes = _axes("iteration", "objective")
    objective = fitted.history["objective"]
    axes.plot(
        np.arange(len(objective)) + 1, objective, ".-" if len(objective) < 40 else "-", color=_BLUE
    )
    axes.locator_params("x", integer=True)
    if held := fitted.summary.get("holdout"):
        twin = axes.twinx()
        twin.plot(np.arange(len(held["scores"])) + 1, held["scores"], ".-", color=_ORANGE)
        twin.set_ylabel(f"held-out {held['metric']}", color=_ORANGE, fontsize=9)
        twin.tick_params(labelsize=8)
    return _of(axes)


def phases(seconds: dict[str, float]) -> Figure:
    """A bar for each phase."""
    axes = _axes("seconds", "")
    names = sorted(seconds, key=seconds.__getitem__)
    axes.barh(names, [seconds[name] for name in names], color=_BLUE)
    return _of(axes)


def balance(summary: Summary) -> Figure:
    """Each rank's entries and seconds of work, over the mean."""
    axes = _axes("rank", "share of the mean")
    for values, label, shift, colour in (
        (np.array(summary["block_entries"]), "entries", -0.2, _BLUE),
        (np.array(summary["rank_seconds"]), "work", 0.2, _ORANGE),
    ):
        axes.bar(
            np.arange(len(values)) + shift, values / values.mean(), 0.4, color=colour, label=label
        )
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.legend(fontsize=8, ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    return _of(axes)


def parts(images: Array) -> Figure:
    """A sheet of images."""
    across = min(len(images), 8 if len(images) <= 64 else 10)
    down = -(-len(images) // across)
    figure = _figure(1.2 * across, 1.35 * down)
    for number, part in enumerate(images):
        axes = figure.add_subplot(down, across, number + 1, xticks=[], yticks=[])
        axes.imshow(part, cmap="gray_r", vmin=0)
        axes.set_title(str(number), fontsize=8, pad=2)
    return figure


def _ordered(cuts: Array, density: Array) -> Axes:
    axes = _axes("vertices, by cluster", "", 6, 5.8)
    axes.pcolormesh(cuts, cuts, np.sqrt(density), cmap="Blues", vmin=0)
    axes.set(aspect=1, ylim=(cuts[-1], 0))
    axes.spines[["top", "right"]].set_visible(True)
    return axes


def blocks(links: Array, sizes: list[int]) -> Figure:
    """The density between each two clusters."""
    return _of(_ordered(offsets(sizes), links[:-1, :-1] / np.maximum(np.outer(sizes, sizes), 1)))


def edges(fitted: Fitted, graph: Entries) -> Figure:
    """The adjacency matrix, with each cluster's vertices together, the strongest first."""
    vertices = fitted.rows
    n = fitted.shape[0]
    labels = vertices.arrays["labels"] % (fitted.family.k + 1)
    cells = min(n, _CELLS)
    order = np.lexsort((-vertices.factors.max(axis=1), labels))
    cell = np.append(np.argsort(order) * cells // n, cells)[vertices.index.find(graph.labels(0))]
    counts = np.zeros((cells + 1, cells + 1))
    for i, j, _ in graph.batches:
        np.add.at(counts, (cell[i], cell[j]), 1)
    counts = (counts + counts.T)[:-1, :-1]
    if not counts.any():
        raise InputError(f"{graph.name} has no edge between vertices of the model")
    axes = _ordered(
        np.linspace(0, n, cells + 1), np.minimum(counts, np.quantile(counts[counts > 0], 0.9))
    )
    for cut in np.bincount(labels).cumsum()[:-1]:
        axes.axhline(cut, color=_ORANGE, linewidth=0.4)
        axes.axvline(cut, color=_ORANGE, linewidth=0.4)
    return _of(axes)


def choice_of_k(found: Choice) -> Figure:
    """Stability and error against k, with the suggestion marked."""
    axes = _axes("k", "stability", 6, 3.4)
    trials = found["trials"]
    ks = [trial["k"] for trial in trials]
    error = "relative_error" if all("relative_error" in trial for trial in trials) else "objective"
    for name, label, style in (
        ("stability", "least stable component", "o-"),
        ("mean_stability", "mean", ".:"),
    ):
        axes.plot(
            ks, np.array([trial.get(name) for trial in trials]), style, color=_BLUE, label=label
        )
    axes.axvline(found["k"], color="gray", linestyle="--", label=f"suggested: {found['k']}")
    axes.locator_params("x", integer=True)
    axes.legend(fontsize=8, ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    twin = axes.twinx()
    twin.plot(ks, np.array([trial.get(error) for trial in trials]), "s-", color=_ORANGE)
    twin.set_ylabel(error.replace("_", " "), color=_ORANGE, fontsize=9)
    twin.tick_params(labelsize=8)
    return _of(axes)
