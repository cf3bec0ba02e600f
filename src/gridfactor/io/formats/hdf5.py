"""A matrix in any HDF5 file: a dataset, or a group of compressed rows or columns."""

from typing import Literal

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import add_compressed, as_table, no_entries
from gridfactor.io.files import reading
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.store.hdf5 import left_open
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

_FORMS: tuple[Literal["csr", "csc"], ...] = "csr", "csc"


class LazyDataset:
    """An HDF5 dataset whose damaged chunks are reported as bad input."""

    def __init__(self, name: str, dataset: h5py.Dataset) -> None:
        self._name = name
        self._dataset = dataset
        self.shape = dataset.shape
        self.dtype = dataset.dtype

    def __getitem__(self, part: tuple[slice, ...]) -> Array:
        with reading(self._name):
            return np.asarray(self._dataset[part])


def _is_compressed(node: h5py.HLObject) -> bool:
    return isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= set(node)


def find_matrix(
    name: str, file: h5py.File, wanted: str | None, tensor: bool
) -> h5py.Dataset | h5py.Group:
    """The dataset or group that is wanted, or else the only one that could be."""
    if (
        wanted
        and wanted in file
        and (_is_compressed(file[wanted]) or hasattr(file[wanted], "ndim"))
    ):
        return file[wanted]
    names: list[str] = ["/"]
    file.visit(names.append)
    axes = {n: 2 if _is_compressed(file[n]) else getattr(file[n], "ndim", 0) for n in names}
    found = [n for n in names if (axes[n] > 2 if tensor else axes[n] == 2)]
    if wanted is None and len(found) == 1:
        return file[found[0]]
    if not found and tensor:
        raise InputError(f"{name} holds no dataset of 3 or more modes")
    if not found:
        raise InputError(f"{name} holds no 2D dataset, and no group of data, indices and indptr")
    problem = "holds several matrices" if wanted is None else f"has no matrix {wanted!r}"
    raise InputError(f"{name} {problem}: give --dataset, one of {', '.join(found[:20])}")


def dense_table(name: str, dataset: h5py.Dataset, request: Request) -> Table:
    """A dataset, of which each rank will read its block."""
    if dataset.is_virtual:
        raise InputError(
            f"{name}: {dataset.name} is virtual, so a moved source would read as zeros"
        )
    return as_table(name, LazyDataset(name, dataset), request, "hdf5")


def _compressed(name: str, node: h5py.Group, request: Request) -> Entries:
    request.reserve(name, len(node["data"]))
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    shape = node["shape"][()] if "shape" in node else shape
    if shape is None:
        raise InputError(f"{name}: {node.name} has no shape, as a dataset or as an attribute")
    entries = no_entries(name, shape, node["data"].dtype, request, "hdf5")
    stated = str([node.attrs.get(key) for key in ("format", "encoding-type", "h5sparse_format")])
    forms = [f for f in _FORMS if f in stated] or [
        f for f, size in zip(_FORMS, shape, strict=True) if len(node["indptr"]) == size + 1
    ]
    if len(forms) != 1:
        raise InputError(f"{name}: {node.name} needs an attribute 'format', csr or csc")
    add_compressed(
        entries, forms[0], node["indptr"][()], node["indices"], node["data"], request.runs
    )
    return entries


def read_node(name: str, node: h5py.Dataset | h5py.Group, request: Request) -> Entries | Table:
    """Open a dataset, or read this rank's part of a group. Not collective."""
    if isinstance(node, h5py.Dataset):
        return dense_table(name, node, request)
    return _compressed(name, node, request)


def recognises(found: Found) -> bool:
    return found.hdf5_names is not None


def read(found: Found, request: Request) -> Entries | Table:
    with request.reading(found.name), left_open(found.parts[0]) as file:
        request.allow("an HDF5 file", "dataset", "missing", tensor=True)
        if "format_version" in file.attrs and "row_factors" in file and request.dataset is None:
            raise InputError(f"{found.name} is a model, not a matrix")
        node = find_matrix(found.name, file, request.dataset, request.tensor)
        return read_node(found.name, node, request)
