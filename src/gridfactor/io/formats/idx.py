"""IDX, in which MNIST is published."""

import math

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import as_table
from gridfactor.io.files import PathLike, open_bytes
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.table import Table

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def recognises(found: Found) -> bool:
    start = found.start
    return len(start) > 8 and start[:2] == b"\0\0" and start[2] in _TYPES and 0 < start[3] < 9


def load(path: PathLike) -> Array:
    """The array in a file."""
    with open_bytes(path) as file:
        _, _, code, axes = file.read(4)
        shape = np.frombuffer(file.read(4 * axes), ">u4", axes).tolist()
        dtype = np.dtype(_TYPES[code])
        raw = file.read()
    if len(raw) != math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path} has {len(raw)} bytes of data, where its header promises {shape}")
    return np.frombuffer(raw, dtype).reshape(shape)


def read(found: Found, request: Request) -> Table:
    """Read all of it on each rank, with an image in each row."""
    with request.reading(found.name):
        request.allow("an IDX file", "missing", tensor=True)
        array = load(found.text_file("an IDX file"))
        if array.ndim > 2 and not request.tensor:
            array = array.reshape(len(array), -1)
        return as_table(found.name, array, request, "idx")
