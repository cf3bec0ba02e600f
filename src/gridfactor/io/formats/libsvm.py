"""libsvm or SVMlight: a line for each row, with a target and then `index:value` for each entry.

A file does not say whether it counts from 0 or 1, so an index is taken as its column's id. Files
that count alike then line up, whichever columns each happens to use.
"""

import io
import itertools
import re
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import no_entries
from gridfactor.io.formats import delimited
from gridfactor.io.formats.blocks import Block, own_blocks
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import offsets
from gridfactor.matrix.ids import are_positions
from gridfactor.matrix.source import Entries

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TARGETS = re.compile(rf"{_NUMBER}(?:,{_NUMBER})*")
_PAIR = re.compile(rf"(?:\d+|qid):{_NUMBER}")
_CLOCK = re.compile(r"[0-2]?\d:[0-5]\d")
_SAMPLE = 20  # lines


def _sample(found: Found) -> list[list[str]]:
    """The words of the first lines, less their targets and comments."""
    lines = found.lines[:_SAMPLE]
    rows = [words for line in lines if (words := line.partition("#")[0].split())]
    if len(found.lines) <= _SAMPLE and rows and not found.start.endswith(b"\n"):
        del rows[-1][max(2, len(rows[-1]) - 1) :]  # it may be cut short
    return [words[1:] if _TARGETS.fullmatch(words[0]) else words for words in rows]


def _could_be_a_list(rows: list[list[str]]) -> bool:
    """Whether the pairs could be fields of delimited text: one on each line, or times of day."""
    widths = set(map(len, rows))
    return widths == {1} or (
        len(widths) == 1 and all(map(_CLOCK.fullmatch, itertools.chain(*rows)))
    )


def _load(text: bytes) -> csr_matrix:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=True)[0]


def _parse(block: Block) -> csr_matrix:
    """The block's rows."""
    try:
        return _load(block.text)
    except ValueError, OverflowError:
        lines = block.text.split(b"\n")
    # The loader does not say which line is at fault, so find it by bisection.
    first = 0
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _load(b"\n".join(lines[:half]))
        except ValueError, OverflowError:
            lines = lines[:half]
        else:
            lines = lines[half:]
            first += half
    raise block.fault(first, "expected libsvm's TARGET INDEX:VALUE …, with rising indices")


def _column_ids(name: str, least: int, most: int, request: Request) -> range:
    """From 0 if that is used and otherwise from 1; and as far as the columns of any model go."""
    known = request.known[1]
    if known is None or known.ids.dtype == object:
        return range(min(least, 1), most + 1)
    ids = known.ids
    if are_positions(ids) and least > 0 and most == len(ids) and request.layout is None:
        raise InputError(
            f"{name} seems to count its columns from 1 to {most}, and the model counts from 0. "
            "Write it from 0, or give --layout libsvm to take the indices as they stand"
        )
    if np.array_equal(ids, np.arange(ids[0], ids[0] + len(ids))) and ids[0] in (0, 1):
        return range(min(least, ids[0]), max(most, ids[-1]) + 1)
    return range(min(least, 1), most + 1)


def recognises(found: Found) -> bool:
    if found.layout is not None:
        return found.layout == "libsvm"
    if b":" not in found.start and found.encoding is None:
        return False
    pairs = list(itertools.chain(*_sample(found)))
    return bool(pairs) and all(map(_PAIR.fullmatch, pairs))


def read(found: Found, request: Request) -> Entries:
    """Each rank parses its own blocks. The targets are passed over."""
    name = found.name
    world = request.world
    if request.layout is None and _could_be_a_list(_sample(found)):
        if request.columns or request.usual_columns:
            return delimited.read(found, request)
        raise InputError(
            f"{name} could be libsvm or a list of entries: give --layout libsvm, or --columns "
            "ROW,COLUMN[,VALUE]"
        )
    with request.reading(name):
        request.allow("a libsvm file", "encoding", layout="libsvm")
        batches = [list(map(_parse, blocks)) for blocks in own_blocks(found.text_files(), world)]
    heights = world.share([sum(part.shape[0] for part in parts) for parts in batches])
    starts = offsets(list(itertools.chain(*itertools.zip_longest(*heights, fillvalue=0))))
    used = [part.indices for parts in batches for part in parts if part.nnz]
    least = int(world.min(min((indices.min() for indices in used), default=1)))
    most = int(world.max(max((indices.max() for indices in used), default=0)))
    del used
    with world.agree():
        ids = _column_ids(name, least, most, request)
        entries = no_entries(name, (starts[-1], len(ids)), np.dtype(float), request, "libsvm")
        entries.ids = None, np.arange(ids.start, ids.stop)
        for first in starts[world.rank :: world.size][: len(batches)]:
            parts = batches.pop(0)
            counts = np.concatenate([np.diff(part.indptr) for part in parts])
            entries.add(
                np.repeat(first + np.arange(len(counts)), counts),
                np.concatenate([part.indices for part in parts]) - ids.start,
                np.concatenate([part.data for part in parts]),
            )
    return entries
