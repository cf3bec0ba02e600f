"""Writing a model's factors, and its report."""

from pathlib import Path
from typing import Any

import numpy as np

from gridfactor.analysis.clusters import factor_table
from gridfactor.analysis.report import page
from gridfactor.io.files import PathLike
from gridfactor.io.root import write_file
from gridfactor.io.tables import write_table
from gridfactor.jobs.options import GRID, converted, pair
from gridfactor.jobs.problem import read_entries, read_graph
from gridfactor.jobs.summary import facts
from gridfactor.jobs.use import Use


def export(use: Use, side: int, path: PathLike) -> list[str]:
    """Write one side as a table, or as .npy with its ids and biases beside it. Collective."""
    if Path(path).suffix != ".npy":
        write_table(use.world, factor_table(use.fitted, side), path)
        return [str(path)]
    known = use.fitted.side(side)
    arrays = {
        ".npy": known.factors,
        ".ids.npy": known.ids.astype(str) if known.ids.dtype == object else known.ids,
    }
    arrays |= {".biases.npy": known.arrays["biases"]} if "biases" in known.arrays else {}
    for suffix, array in arrays.items():
        write_file(use.world, Path(path).with_suffix(suffix), np.save, array)
    return [str(Path(path).with_suffix(suffix)) for suffix in arrays]


def export_planc(use: Use, prefix: PathLike) -> list[str]:
    """Write PREFIX_W and PREFIX_H as PLANC does: column-major float64. Collective."""
    use.fitted.require(not use.fitted.further, "writing W and H", "a matrix's model")
    paths = [f"{prefix}_W", f"{prefix}_H"]
    for side, path in enumerate(paths):
        columns = (column.astype("<f8").tobytes() for column in use.fitted.side(side).factors.T)
        write_file(use.world, path, lambda file, parts: file.writelines(parts), columns)
    return paths


def report(use: Use, path: PathLike, side: int, names: Any, image_shape: Any, graph: Any) -> None:
    """Write the page. For one process."""
    fitted, shape, edges = use.fitted, None, None
    if image_shape is not None:
        shape = pair(converted("the image shape", GRID, image_shape))
    if graph is not None:
        fitted.require(fitted.links is not None, "showing a graph", "a symnmf model")
        if fitted.columns:
            edges = read_graph(use.world, use.team, graph, fitted.options["dtype"])
        else:
            edges = read_entries(
                use.world, use.team, graph, use.recipe, use.options({}), **use.usual
            )
    text = page(fitted, use.team, facts(fitted.summary), side, names, shape, edges)
    write_file(use.world, path, lambda file, data: file.write(data), text.encode(errors="replace"))
