"""Writing a model's factors, and its report."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridfactor.analysis.clusters import factor_table
from gridfactor.analysis.report import page
from gridfactor.io.files import PathLike, as_text_files
from gridfactor.io.root import Writer, check_output, write_file, write_set
from gridfactor.io.tables import write_table
from gridfactor.jobs.matching import adopt_ids
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.problem import Asked, read_entries, read_graph
from gridfactor.jobs.summary import facts
from gridfactor.kernels.arrays import Array
from gridfactor.options.kinds import GRID, converted, pair

_PADDING = 10  # times the text's own size, up to which ids are padded to one length
_SMALL = 1e7  # bytes, up to which they always are


def _ids_file(ids: Array) -> tuple[str, Writer]:
    """The ending of the ids' file, and its writer. In .npy all text is as long as the longest."""
    if ids.dtype != object:
        return ".ids.npy", lambda file: np.save(file, ids)
    lengths = np.fromiter(map(len, ids), np.int64)
    if lengths.max() <= _PADDING * lengths.mean() or 4 * lengths.max() * len(ids) <= _SMALL:
        return ".ids.npy", lambda file: np.save(file, ids.astype(str))
    return ".ids.json", lambda file: file.write(json.dumps(ids.tolist()).encode())


def export(use: OpenModel, side: int, path: PathLike, inputs: Sequence[PathLike]) -> list[str]:
    """Write one side as a table, or as .npy with its ids and biases beside it. Collective."""
    if Path(path).suffix != ".npy":
        check_output(use.world, path, *inputs)
        write_table(use.world, factor_table(use.fitted.side(side)), path)
        return [str(path)]
    known = use.fitted.side(side)
    ending, write_ids = _ids_file(known.ids)
    writers: dict[str, Writer | None] = dict.fromkeys((".ids.npy", ".ids.json", ".biases.npy"))
    writers = {".npy": lambda file: np.save(file, known.factors), **writers, ending: write_ids}
    if "biases" in known.arrays:
        writers[".biases.npy"] = lambda file: np.save(file, known.arrays["biases"])
    files = {str(Path(path).with_suffix(ending)): writer for ending, writer in writers.items()}
    return write_set(use.world, files, inputs)


def export_planc(use: OpenModel, prefix: PathLike, inputs: Sequence[PathLike]) -> list[str]:
    """Write PREFIX_W and PREFIX_H as PLANC does: column-major float64. Collective."""
    use.fitted.require(not use.fitted.further, "writing W and H", "a matrix's model")

    def writer(side: int) -> Writer:
        columns = use.fitted.side(side).factors.T
        return lambda file: file.writelines(column.astype("<f8").tobytes() for column in columns)

    return write_set(use.world, {f"{prefix}_W": writer(0), f"{prefix}_H": writer(1)}, inputs)


def report(
    use: OpenModel,
    path: PathLike,
    side: int,
    names: object,
    image_shape: object,
    graph: object,
    encoding: str | None,
) -> None:
    """Write the page. For one process."""
    fitted = use.fitted
    shape = None
    edges = None
    names, _ = as_text_files(encoding, names, graph)
    if image_shape is not None:
        shape = pair(converted("the image shape", GRID, image_shape))
    if graph is not None:
        fitted.require(fitted.links is not None, "showing a graph", "a symnmf model")
        if fitted.columns:
            edges = read_graph(use.world, use.pool, graph, fitted.family, encoding)
        else:
            edges = read_entries(
                use.world,
                use.pool,
                graph,
                use.family({}),
                **use.usual | Asked(usual_encoding=encoding),
            )
        adopt_ids(fitted, edges, 0)
    text = page(fitted, use.pool, facts(fitted.summary), side, names, shape, edges)
    write_file(use.world, path, lambda file, data: file.write(data), text.encode(errors="replace"))
