"""FROSTT's .tns: a line of indices and a value for each entry of a sparse tensor.

Only its name tells it from a list of entries with further columns.
"""

from gridfactor.errors import InputError
from gridfactor.io.formats import delimited
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries


def _modes(found: Found) -> int:
    return max((len(line.split()) for line in found.lines if line[0] != "#"), default=1) - 1


def recognises(found: Found) -> bool:
    return ".tns" in found.parts[0].suffixes[-2:] and found.layout is None and _modes(found) > 2


def read(found: Found, request: Request) -> Entries:
    """Two of its modes as a list of entries, once the user has chosen them."""
    if request.columns or request.usual_columns:
        return delimited.read(found, request)
    modes = _modes(found)
    raise InputError(
        f"{found.name} is a FROSTT sparse tensor of {modes} modes. For a matrix, choose two of "
        f"them and the value, as with --columns 0,1,{modes}. For ntf, save it as a dense .npy"
    )
