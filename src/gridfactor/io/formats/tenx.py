"""10x Genomics' counts, as .h5 or as a folder. They are stored with a column for each cell."""

import itertools
import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import add_compressed, no_entries
from gridfactor.io.formats import market
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.store.hdf5 import open_any
from gridfactor.io.text.dialect import all_lines
from gridfactor.matrix.ids import as_text
from gridfactor.matrix.source import Entries, Tally

_GENES = "Gene Expression"
_MATRIX = re.compile(r"matrix\.mtx(\.gz)?$")
_BARCODES = re.compile(r"barcodes\.tsv(\.gz)?$")
_FEATURES = re.compile(r"(features|genes)\.tsv(\.gz)?$")
_MOST_GENOMES = 16  # so that another HDF5 file's many groups are not all opened


def _choose(name: str, samples: Collection[str], wanted: str | None) -> tuple[str, str | None]:
    """The sample or genome to read, and any type of feature: `wanted` is either, or SAMPLE/TYPE."""
    for sample in sorted(samples, key=len, reverse=True):
        if wanted == sample:
            return sample, None
        if wanted and wanted.startswith(f"{sample}/"):
            return sample, wanted.removeprefix(f"{sample}/")
    if len(samples) > 1:
        choices = ", ".join(list(samples)[:20])
        raise InputError(f"{name} holds several 10x matrices: give --dataset, one of {choices}")
    return next(iter(samples)), wanted


def _label(
    entries: Entries,
    barcodes: Collection[object],
    names: Collection[object],
    kinds: list[str],
    wanted: str | None,
) -> None:
    """Name the cells and the features, and keep one type of those: by default the genes."""
    if len(names) != entries.shape[1] or len(kinds) != len(names):
        raise InputError(f"{entries.name} is damaged: its names do not fit its matrix")
    present = list(dict.fromkeys(kinds))
    wanted = wanted or (present[0] if len(present) == 1 else _GENES)
    if wanted not in present:
        raise InputError(
            f"{entries.name} has no features of type {wanted!r}: give --dataset, one of "
            + ", ".join(present)
        )
    if len(present) > 1:
        is_kept = np.array(kinds) == wanted
        names = np.array(names, object)[is_kept]
        entries.keep_columns(names, np.where(is_kept, is_kept.cumsum(dtype=np.int32) - 1, -1))
        entries.read_as["other_features"] = len(kinds) - len(names)
    entries.name_sides(barcodes, names)


def _genomes(file: h5py.File) -> list[str]:
    """The groups that hold counts: `matrix`, or before Cell Ranger 3 one for each genome."""
    return [
        key
        for key in itertools.islice(file, _MOST_GENOMES)
        if isinstance(group := file.get(key), h5py.Group)
        and all(member in group for member in ("barcodes", "indptr"))
        and ("features/name" in group or "gene_names" in group)
    ]


def _read_hdf5(found: Found, request: Request) -> Entries:
    name = found.name
    with request.reading(name), open_any(found.parts[0]) as file:
        request.allow("a 10x file", "dataset")
        genome, kind = _choose(name, _genomes(file), request.dataset)
        group = file[genome]
        data = group["data"]
        request.reserve(name, len(data))
        entries = no_entries(name, group["shape"][()][::-1], data.dtype, request, "10x")
        add_compressed(entries, "csr", group["indptr"][()], group["indices"], data, request.runs)
        tally = entries.batches
        names = group["features/name" if "features" in group else "gene_names"][()]
        kinds = [_GENES] * len(names)
        if "features/feature_type" in group:
            kinds = list(map(as_text, group["features/feature_type"][()]))
        _label(entries, group["barcodes"][()], names, kinds, kind)
    return replace(entries, batches=tally) if request.count_only else entries


def _by_prefix(found: Found, ending: re.Pattern[str]) -> dict[str, Path]:
    """The parts whose names end so, by what comes before: a sample's name, or a genome's folder."""
    root = os.path.commonpath([part.parent for part in found.parts])
    return {
        ending.sub("", str(part.relative_to(root))).rstrip("_-./") or ".": part
        for part in found.parts
        if ending.search(part.name)
    }


def _read_folder(found: Found, request: Request) -> Entries:
    name = found.name
    with request.reading(name):
        request.allow("a 10x folder", "dataset")
        matrices = _by_prefix(found, _MATRIX)
        sample, kind = _choose(name, matrices, request.dataset)
        tables = []
        for ending, usual in ((_BARCODES, "barcodes.tsv"), (_FEATURES, "features.tsv")):
            path = _by_prefix(found, ending).get(sample)
            if path is None:
                raise InputError(f"{matrices[sample]} is 10x's, but has no {usual} beside it")
            tables.append([line.rstrip("\r\n").split("\t") for line in all_lines(path)])
        barcodes, features = tables
    stored = market.read(Found(str(matrices[sample])), replace(request, dataset=None))
    entries = replace(stored.transposed(), name=name, read_as={"format": "10x"})
    with request.reading(name):
        # A line has the feature's id, and then perhaps its name and its type.
        names = [fields[:2][-1] for fields in features]
        kinds = [fields[2] if len(fields) > 2 else _GENES for fields in features]
        _label(entries, [fields[0] for fields in barcodes], names, kinds, kind)
    if isinstance(stored.batches, Tally):
        return replace(entries, batches=stored.batches.transposed())
    return entries


def _is_folder(found: Found) -> bool:
    names = [part.name for part in found.parts]
    has_names = any(_BARCODES.search(name) or _FEATURES.search(name) for name in names)
    return has_names and any(map(_MATRIX.search, names))


def recognises(found: Found) -> bool:
    if _is_folder(found):
        return True
    if found.hdf5_names is None:
        return False
    with open_any(found.parts[0]) as file:
        return bool(_genomes(file))


def read(found: Found, request: Request) -> Entries:
    """Cells as rows, as scanpy has them. Each rank reads all the names, and its own entries."""
    return _read_folder(found, request) if _is_folder(found) else _read_hdf5(found, request)
