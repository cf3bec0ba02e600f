"""AnnData's .h5ad, in the layouts of all its versions."""

from typing import TYPE_CHECKING

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io import annotated
from gridfactor.io.arrays import as_table
from gridfactor.io.formats import hdf5
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.store.hdf5 import left_open, open_any
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import as_text
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

if TYPE_CHECKING:
    from h5py._hl.dataset import FieldsWrapper


def _encoding(node: h5py.HLObject) -> tuple[str, str]:
    kind, version = (node.attrs.get(f"encoding-{key}", "") for key in ("type", "version"))
    return as_text(kind), as_text(version)


def _numbered(group: h5py.Group, names: str, prefix: str) -> list[tuple[str, h5py.HLObject]]:
    """The members of a group that numbers them and lists their names, as compat="0.14" does."""
    return [(name, group[f"{prefix}_{j}"]) for j, name in enumerate(group[names].asstr()[()])]


def _members(node: h5py.HLObject) -> dict[str, h5py.HLObject | FieldsWrapper]:
    """What a mapping such as `layers` holds."""
    if isinstance(node, h5py.Dataset):  # before anndata 0.7, a compound
        return {name: node.fields(name) for name in node.dtype.names or ()}
    if _encoding(node) == ("dict", "0.2.0"):
        return dict(_numbered(node, "keys", "item"))
    return dict(node)


def _values(node: h5py.HLObject, missing: str | float) -> Array:
    """A column of a data frame, with `missing` in its gaps."""
    if isinstance(node, h5py.Dataset):
        if "categories" not in node.attrs:
            values: Array = node[()]
            return values
        codes: Array = node[()]  # anndata 0.7 refers to the categories
        categories = node.parent[node.attrs["categories"]]
    elif "codes" in node:
        codes = node["codes"][()]
        categories = node["categories"]
    else:
        return np.where(node["mask"][()], missing, node["values"][()].astype(object))
    # The code of a gap is −1.
    return np.append(_values(categories, missing).astype(object), missing)[codes]


def _frame(group: h5py.Group) -> tuple[h5py.HLObject, list[tuple[str, h5py.HLObject]]]:
    """A data frame's index, and its columns with their names."""
    if "df:index" in group.attrs:
        columns = _numbered(group, "columns", "column")
        _, index = columns.pop(int(group.attrs["df:index"]))
        return index, columns
    names = group.attrs.get("column-order", ())
    return group[group.attrs.get("_index", "_index")], [(name, group[name]) for name in names]


def _node(file: h5py.File, path: str) -> h5py.HLObject | None:
    """What is at a path, or None. Before anndata 0.7, raw/X was raw.X."""
    return file.get(path, file.get(path.replace("/", ".")))


def _index(name: str, file: h5py.File, path: str) -> Array:
    node = _node(file, path)
    if isinstance(node, h5py.Group):
        return _values(_frame(node)[0], annotated.NO_NAME)
    if node is None or not node.dtype.names:
        raise InputError(f"{name} is damaged: it has no data frame {path}")
    index: Array = node[node.dtype.names[0]]
    return index


def _matrices(file: h5py.File) -> dict[str, h5py.HLObject | FieldsWrapper]:
    nodes = {key: _node(file, key) for key in ("X", "raw/X")}
    found = {
        key: node
        for key, node in nodes.items()
        if node is not None and _encoding(node)[0] != "null"
    }
    for kind in annotated.MAPPINGS:
        if kind in file:
            found |= {f"{kind}/{key}": node for key, node in _members(file[kind]).items()}
    return found


def _read_matrix(
    name: str, node: h5py.HLObject | FieldsWrapper, request: Request
) -> tuple[Entries | Table, list[str] | None]:
    """A matrix, and if it is a data frame, the names of its columns."""
    if not isinstance(node, h5py.Group | h5py.Dataset):  # a field of a compound
        return as_table(name, node[()], request, "anndata"), None
    if _encoding(node)[0] != "dataframe":
        return hdf5.read_node(name, node, request), None
    _, columns = _frame(node)
    cells = np.column_stack([_values(column, np.nan).astype(np.float64) for _, column in columns])
    return as_table(name, cells, request, "anndata"), [label for label, _ in columns]


def recognises(found: Found) -> bool:
    names = found.hdf5_names or frozenset()
    if not {"obs", "var"} <= names or "mod" in names:  # MuData has no X of its own
        return False
    with open_any(found.parts[0]) as file:
        return isinstance(file["obs"], h5py.Group) or bool(file["obs"].dtype.names)


def read(found: Found, request: Request) -> Entries | Table:
    """Each rank reads all the names, and its own entries or block."""
    name = found.name
    with request.reading(name), left_open(found.parts[0]) as file:
        request.allow("an AnnData file", "dataset", "missing")
        matrices = _matrices(file)
        key = annotated.choose(name, matrices, request.dataset)
        source, own = _read_matrix(name, matrices[key], request)
        source.read_as["format"] = "anndata"
        source.name_sides(*annotated.names_of(key, lambda path: _index(name, file, path), own))
    return source
