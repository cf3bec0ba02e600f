"""Matrices in HDF5 files: plain datasets, compressed rows or columns, AnnData, and our own."""

from pathlib import Path
from typing import Any

import h5py

from gridfactor.errors import InputError
from gridfactor.io import converted
from gridfactor.io.arrays import add_compressed, as_table, no_entries
from gridfactor.io.files import PathLike, reading
from gridfactor.io.hdf5 import open_any, read_ids
from gridfactor.io.request import Request
from gridfactor.matrix.ids import sorted_names
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


def _is_compressed(node: Any) -> bool:
    return isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= set(node)


def _find_matrix(path: PathLike, file: h5py.File, wanted: str | None, tensor: bool) -> Any:
    if "format_version" in file.attrs and "row_factors" in file and wanted is None:
        raise InputError(f"{path} is a model, not a matrix")
    names: list[str] = ["/"]
    file.visit(names.append)
    axes = {n: 2 if _is_compressed(file[n]) else getattr(file[n], "ndim", 0) for n in names}
    found = [n for n in names if (axes[n] > 2 if tensor else axes[n] == 2)]
    if (
        wanted is not None
        and wanted in file
        and (_is_compressed(file[wanted]) or hasattr(file[wanted], "ndim"))
    ):
        return file[wanted]
    if wanted is None and len(found) == 1:
        return file[found[0]]
    if not found and tensor:
        raise InputError(f"{path} holds no dataset of 3 or more modes")
    if not found:
        raise InputError(f"{path} holds no 2D dataset, and no group of data, indices and indptr")
    problem = "holds several matrices" if wanted is None else f"has no matrix {wanted!r}"
    raise InputError(f"{path} {problem}: give --dataset, one of {', '.join(found[:20])}")


def read_hdf5(path: Path, request: Request) -> Table | Entries:
    """Open a 2D dataset, or read this rank's part of a group of compressed rows or columns."""
    file = open_any(path)

    def table(dataset: h5py.Dataset) -> Table:
        if dataset.is_virtual:
            raise InputError(
                f"{path}: {dataset.name} is virtual, so a moved source would read as zeros"
            )
        return as_table(str(path), _Dataset(path, dataset), request, "hdf5")

    if converted.MARK in file.attrs:
        return converted.read(path, file, request, table)
    request.allow("an HDF5 file", "dataset", "missing")
    annotated = {"X", "obs", "var"} <= set(file)
    node = _find_matrix(path, file, request.dataset or ("X" if annotated else None), request.tensor)
    names = (
        _cell_and_gene_names(file)
        if annotated and node.name.startswith(("/X", "/layers/"))
        else None
    )
    if isinstance(node, h5py.Dataset):
        source = table(node)
        if not names:
            return source
        source.missing, source.understood["dense"] = request.missing, True  # names need sorting
        return _named(source.own_entries(request.world, request.ratings, request.ratings), names)
    return _named(_compressed(path, node, request), names)


def _cell_and_gene_names(file: h5py.File) -> list[Any]:
    """AnnData's names of the rows and columns; None for a side that lacks them or repeats one."""
    sides = [
        file[side].get(file[side].attrs.get("_index", "_index"))
        if isinstance(file[side], h5py.Group)
        else None
        for side in ("obs", "var")
    ]
    names = [
        side and read_ids(side["values"] if isinstance(side, h5py.Group) else side)
        for side in sides
    ]
    return [None if side is None or len(set(side)) < len(side) else side for side in names]


def _named(entries: Entries, names: list[Any] | None) -> Entries:
    if names:
        (row_ids, rows), (column_ids, columns) = (
            sorted_names(*side, "") for side in zip(names, entries.shape, strict=True)
        )
        if (len(rows), len(columns)) != entries.shape:
            raise InputError(f"{entries.name} is damaged: its names do not fit its matrix")
        entries.rename((row_ids, column_ids), rows, columns)
        entries.understood |= {"format": "anndata"}
    return entries


def _compressed(path: Path, node: h5py.Group, request: Request) -> Entries:
    with node.file:
        request.reserve(str(path), len(node["data"]))
        shape = (
            node["shape"][()]
            if "shape" in node
            else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
        )
        if shape is None:
            raise InputError(f"{path}: {node.name} has no shape, as a dataset or as an attribute")
        entries = no_entries(str(path), shape, node["data"].dtype, request, "hdf5")
        stated = str(
            [node.attrs.get(key) for key in ("format", "encoding-type", "h5sparse_format")]
        )
        forms = [f for f in ("csr", "csc") if f in stated] or [
            f
            for f, size in zip(("csr", "csc"), shape, strict=True)
            if len(node["indptr"]) == size + 1
        ]
        if len(forms) != 1:
            raise InputError(f"{path}: {node.name} needs an attribute 'format', csr or csc")
        turn = request.world.rank, request.world.size
        add_compressed(entries, forms[0], node["indptr"][()], node["indices"], node["data"], *turn)
    return entries


class _Dataset:
    """An HDF5 dataset whose damaged chunks are reported as bad input."""

    def __init__(self, path: PathLike, dataset: h5py.Dataset) -> None:
        self._path, self._dataset = path, dataset
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, part: Any) -> Any:
        with reading(self._path):
            return self._dataset[part]
