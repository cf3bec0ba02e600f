"""The one way in for every kind of input."""

import os
from typing import TypeGuard

from gridfactor.errors import InputError
from gridfactor.io import objects
from gridfactor.io.files import PathLike
from gridfactor.io.formats import FORMATS
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


def is_path(data: object) -> TypeGuard[PathLike]:
    """Whether `data` names a file."""
    return isinstance(data, str | os.PathLike)


def _read_files(name: str, request: Request) -> Entries | Table:
    found = Found(name, request.layout, request.encoding or request.usual_encoding)
    with request.reading(name):
        reader = next(reader for reader in FORMATS if reader.recognises(found))
    return reader.read(found, request)


def read(data: object, request: Request) -> Entries | Table:
    """Read a path, or take this rank's share of a matrix or frame. Collective."""
    forms = request.world.share(os.fspath(data) if is_path(data) else objects.form_of(data))
    if forms.count(forms[0]) < len(forms):
        given = " and ".join(form[:200] for form in dict.fromkeys(forms))
        raise InputError(f"all ranks must give the same path, or shares of one kind, not {given}")
    if is_path(data):
        source = _read_files(os.fspath(data), request)
    elif forms[0].startswith(objects.UNUSABLE):
        raise InputError(f"the input must be a path, a matrix or a data frame, not {forms[0]}")
    else:
        source = objects.take(data, request)
    if request.tensor and source.unfolding is None:
        raise InputError(
            f"{source.name} has two axes, and ntf needs a dense tensor of 3 or more modes"
        )
    if isinstance(source, Table):
        source.missing = request.usual_missing if request.missing is None else request.missing
    elif request.missing is not None:
        raise InputError("missing applies only to a dense matrix")
    return source
