"""NumPy's .npy."""

import numpy as np

from gridfactor.io.arrays import as_table
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.table import Table


def recognises(found: Found) -> bool:
    return found.start.startswith(b"\x93NUMPY")


def read(found: Found, request: Request) -> Table:
    """Map the file, so that a rank reads only its block."""
    with request.reading(found.name):
        request.allow("a .npy file", "missing", tensor=True)
        array = np.load(found.binary_file("a .npy file"), mmap_mode="r")
        return as_table(found.name, array, request, "npy")
