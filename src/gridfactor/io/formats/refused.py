"""Formats that are not read, but named with a way out, so that none is taken for another."""

import os
import re
import zipfile
from pathlib import Path
from typing import NoReturn

from gridfactor.errors import InputError
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request

_JSON = re.compile(rb'\s*(\[\s*\{\s*"|\{\s*\n\s*")')


def _zarr(found: Found) -> str | None:
    folder = Path(found.name)
    if not any(os.path.isfile(folder / name) for name in ("zarr.json", ".zgroup", ".zarray")):
        return None
    if (folder / "obs").is_dir():
        way = f"anndata.read_zarr({found.name!r}).write_h5ad('data.h5ad')"
    elif (folder / ".zarray").exists() or (folder / "c").exists():
        way = f"numpy.save('data.npy', zarr.open({found.name!r})[:])"
    else:
        way = f"numpy.save('data.npy', zarr.open({found.name!r})[NAME][:])"
    return f"is a Zarr store. Convert it in Python: {way}"


def _delta(found: Found) -> str | None:
    if os.path.isfile(found.name):  # whoever names one file means it
        return None
    folders = {folder.resolve() for folder in {part.parent for part in found.parts}}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        if os.path.isdir(folder / "_delta_log"):
            return (
                "has files of a Delta Lake table, of which only its log tells those that count. "
                f"Convert it in Python: polars.read_delta({str(folder)!r})"
                ".write_parquet('data.parquet')"
            )
    return None


def _is_spreadsheet(found: Found) -> bool:
    if found.start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(found.parts[0]):
        with zipfile.ZipFile(found.parts[0]) as archive:
            return any(name.startswith("xl/workbook.") for name in archive.namelist())
    return found.start.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")


def _by_contents(found: Found) -> str | None:
    path = repr(str(found.parts[0]))
    if _is_spreadsheet(found):
        return (
            "is an Excel spreadsheet. Save the sheet as CSV, or in Python: "
            f"pandas.read_excel({path}).to_csv('data.csv', index=False)"
        )
    if _JSON.match(found.start):
        return (
            "is one JSON document, not JSON lines. Convert it in Python: "
            f"pandas.read_json({path}, dtype=False).to_csv('data.csv', index=False)"
        )
    return None


def _refusal(found: Found) -> str | None:
    return _zarr(found) or _delta(found) or _by_contents(found)


def recognises(found: Found) -> bool:
    return _refusal(found) is not None


def read(found: Found, request: Request) -> NoReturn:
    raise InputError(f"{found.name} {_refusal(found)}")
