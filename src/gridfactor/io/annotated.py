"""AnnData: which names go with which matrix, and objects in memory. It is never imported."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from gridfactor.errors import InputError
from gridfactor.io import arrays
from gridfactor.io.ids import allgather_ids
from gridfactor.io.request import Request, runs_of
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import as_text, text_array
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray

NO_NAME = "nan"  # for a name that is missing, as pandas prints it

# For each matrix or mapping of matrices, the frames whose indexes name its rows and its columns.
_AXES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw/X": ("obs", "raw/var"),
    "obsm": ("obs", None),
    "obsp": ("obs", "obs"),
    "varm": ("var", None),
    "varp": ("var", "var"),
}
MAPPINGS = "layers", "obsm", "obsp", "varm", "varp"
_OBJECT = "the AnnData object"


def choose(name: str, keys: Collection[str], wanted: str | None) -> str:
    """The key of the matrix to read, such as X or layers/counts."""
    key = (wanted or "X").removeprefix("/")
    if not keys:
        raise InputError(f"{name} holds no matrix")
    if key not in keys:
        others = ", ".join(list(keys)[:20])
        raise InputError(f"{name} has no matrix {key!r}: give --dataset, one of {others}")
    return key


def _axes(key: str) -> tuple[str, str | None]:
    return _AXES.get(key) or _AXES[key.partition("/")[0]]


def names_of(
    key: str, index_of: Callable[[str], Iterable[object]], own: Iterable[object] | None
) -> tuple[Array, Array | None]:
    """The names of a matrix's rows and columns, as text. A data frame has its `own` columns."""
    rows, columns = _axes(key)
    labels = own if columns is None else index_of(columns)
    return _as_texts(index_of(rows)), None if labels is None else _as_texts(labels)


def _as_texts(labels: Iterable[object]) -> Array:
    return text_array(map(as_text, labels))


def _matrix_and_names(data: Any, request: Request) -> tuple[Array | sparray, Array, Array | None]:
    """The matrix that is asked for, in memory, and the names of this rank's rows and columns."""
    owners = {"X": data, "raw/X": data.raw}
    matrices = {
        key: x for key, owner in owners.items() if (x := getattr(owner, "X", None)) is not None
    }
    # Newer versions list X among the layers, as None.
    keys = [f"{kind}/{key}" for kind in MAPPINGS for key in getattr(data, kind) if key is not None]
    key = choose(_OBJECT, [*matrices, *keys], request.dataset)
    if request.world.size > 1 and (_axes(key)[0] != "obs" or _axes(key)[1] == "obs"):
        raise InputError(
            f"each rank's AnnData object is the next cells, so none has a share of {key}: write "
            "one .h5ad file, and give its path"
        )
    kind, _, member = key.partition("/")
    matrix = matrices[key] if key in matrices else getattr(data, kind)[member]

    def index_of(frame: str) -> pd.Index:
        index = data.raw.var_names if frame == "raw/var" else getattr(data, f"{frame}_names")
        return index.astype(object).fillna(NO_NAME)

    rows, columns = names_of(key, index_of, getattr(matrix, "columns", None))
    if hasattr(matrix, "columns"):
        matrix = matrix.to_numpy(np.float64, na_value=np.nan)
    elif hasattr(matrix, "to_memory"):  # sparse, and backed by a file
        matrix = matrix.to_memory()
    return matrix, rows, columns


def _stacked(matrix: sparray, request: Request) -> Entries:
    """The ranks' sparse matrices, one under another. Collective."""
    world = request.world
    starts = offsets(world.counts(matrix.shape[0]))
    with world.agree():
        shape = starts[-1], matrix.shape[1]
        entries = arrays.no_entries(_OBJECT, shape, matrix.dtype, request, "anndata")
        cells = matrix.tocoo(copy=False)
        for lo, hi in runs_of(cells.nnz):
            entries.add(cells.row[lo:hi] + starts[world.rank], cells.col[lo:hi], cells.data[lo:hi])
    return entries


def take(data: object, request: Request) -> Entries | Table:
    """Take each rank's object as the next rows. Collective."""
    world = request.world
    with request.reading(_OBJECT):
        request.allow("an AnnData object", "dataset", "missing")
        matrix, rows, columns = _matrix_and_names(data, request)
    is_sparse = hasattr(matrix, "tocoo")
    digest = xxhash.xxh3_64_hexdigest("\0".join(() if columns is None else columns).encode())
    forms = world.share([is_sparse, matrix.shape[1:], digest])
    if forms.count(forms[0]) < world.size:
        raise InputError(
            "the ranks' AnnData objects must have the same columns in the same order, and be all "
            "sparse or all dense"
        )
    source = _stacked(matrix, request) if is_sparse else arrays.from_dense(matrix, request)
    source.name = _OBJECT
    source.read_as["format"] = "anndata"
    source.name_sides(allgather_ids(world, rows), columns)
    return source
