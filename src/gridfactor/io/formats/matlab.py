"""MATLAB's .mat: version 5 (also written by -v6 and -v7), and 7.3, which is HDF5."""

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import add_compressed, as_table, no_entries
from gridfactor.io.formats.found import Found
from gridfactor.io.formats.hdf5 import LazyDataset
from gridfactor.io.request import Request
from gridfactor.io.store.hdf5 import left_open
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import as_text
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_NUMERIC = re.compile(r"double|single|logical|u?int(8|16|32|64)")
_VERSION = slice(124, 128)  # the end of the header, which also gives the byte order
_VERSION_5 = b"\0\1IM", b"\1\0MI"
_VERSION_7_3 = b"\0\2IM", b"\2\0MI"


class _Dense(LazyDataset):
    """An array of version 7.3, which HDF5 holds with its axes reversed."""

    def __init__(self, name: str, dataset: h5py.Dataset) -> None:
        super().__init__(name, dataset)
        self.shape = dataset.shape[::-1]

    def __getitem__(self, part: tuple[slice, ...]) -> Array:
        """`part` has a slice for every axis."""
        return super().__getitem__(part[::-1]).T


class _Sparse:
    """A sparse matrix of version 7.3, with the attributes that SciPy's compressed columns have."""

    def __init__(self, group: h5py.Group) -> None:
        self.indptr = group["jc"]
        # A matrix of zeros has neither of these.
        self.indices = group.get("ir", np.empty(0, np.int64))
        self.data = group.get("data", np.empty(0))
        self.shape = int(group.attrs["MATLAB_sparse"]), len(self.indptr) - 1


type _Variable = Array | csc_array | _Dense | _Sparse


def _variables_7(name: str, group: h5py.Group) -> Iterator[tuple[str, _Variable]]:
    for node in group.values():
        kind = as_text(node.attrs.get("MATLAB_class", ""))
        if kind == "struct" and isinstance(node, h5py.Group):
            yield from _variables_7(name, node)
        elif _NUMERIC.fullmatch(kind) and not node.attrs.get("MATLAB_empty"):
            is_sparse = "MATLAB_sparse" in node.attrs
            yield node.name[1:], _Sparse(node) if is_sparse else _Dense(name, node)


def _numeric_parts(key: str, value: object) -> Iterator[tuple[str, _Variable]]:
    """A variable that SciPy has loaded if it is numeric, or such fields of a struct."""
    if hasattr(value, "tocsc"):
        yield key, value.tocsc()
    elif type(value) is np.ndarray and value.dtype.kind in "biufc":
        yield key, value
    elif type(value) is np.ndarray and value.size == 1:
        for field in value.dtype.names or ():
            yield from _numeric_parts(f"{key}/{field}", value[field].item())


def _variables_5(path: Path, wanted: str | None) -> Iterator[tuple[str, _Variable]]:
    import scipy.io

    try:
        keys = [key for key, _, _ in scipy.io.whosmat(path) if not key.startswith("__")]
        if wanted and (top := wanted.partition("/")[0]) in keys:
            keys = [top]
        loaded = scipy.io.loadmat(path, variable_names=keys, spmatrix=False)
    except (scipy.io.matlab.MatReadError, OSError, TypeError, IndexError) as error:
        raise InputError(f"cannot read {path}: it is cut short or damaged ({error})") from None
    for key in keys:
        yield from _numeric_parts(key, loaded[key])


def _choose(
    name: str, variables: dict[str, _Variable], wanted: str | None, tensor: bool
) -> _Variable:
    if wanted in variables:
        return variables[wanted]
    arrays = [key for key, value in variables.items() if math.prod(value.shape) > 1]
    # If none has the right number of axes, reading one says what to do about that.
    keys = [key for key in arrays if (len(variables[key].shape) > 2) == tensor] or arrays
    if wanted is None and len(keys) == 1:
        return variables[keys[0]]
    problem = "holds several MATLAB arrays" if wanted is None else f"has no array {wanted!r}"
    if not keys:
        problem = "holds no MATLAB array of numbers" if wanted is None else problem
        raise InputError(f"{name} {problem}; cell arrays, tables and objects are not read")
    raise InputError(f"{name} {problem}: give --dataset, one of {', '.join(keys[:20])}")


def recognises(found: Found) -> bool:
    start = found.start
    is_named = re.match(rb"MATLAB \d\.\d MAT-file", start) is not None
    return is_named or start[_VERSION] in _VERSION_5


def read(found: Found, request: Request) -> Entries | Table:
    """Each rank loads all of version 5, and only its block or entries of version 7.3."""
    name = found.name
    with request.reading(name), contextlib.ExitStack() as stack:
        request.allow("a MATLAB file", "dataset", "missing", tensor=True)
        path = found.binary_file("a MATLAB file")
        if len(found.start) < _VERSION.stop:
            raise InputError(f"cannot read {name}: it is cut short")
        wanted = (
            None if request.dataset is None else request.dataset.replace(".", "/").removeprefix("/")
        )
        if found.start[_VERSION] in _VERSION_7_3:
            variables = dict(_variables_7(name, stack.enter_context(left_open(path))))
        else:
            variables = dict(_variables_5(path, wanted))
        matrix = _choose(name, variables, wanted, request.tensor)
        if isinstance(matrix, np.ndarray | _Dense):
            return as_table(name, matrix, request, "matlab")
        request.reserve(name, len(matrix.data))
        entries = no_entries(name, matrix.shape, matrix.data.dtype, request, "matlab")
        add_compressed(entries, "csc", matrix.indptr[:], matrix.indices, matrix.data, request.runs)
    return entries
