"""A METIS graph: `vertices edges [format [weights]]`, and a line of neighbours for each vertex."""

import array
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import add_compressed, no_entries
from gridfactor.io.files import TextFile, open_bytes
from gridfactor.io.formats import delimited
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import offsets
from gridfactor.matrix.source import Entries

_HEADER = re.compile(r"(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,4}))?)?")
_TELLING = 8  # neighbours that list each other, which no list of edges has by accident


@dataclass(frozen=True)
class _Header:
    """A vertex's line has `skip` numbers about itself, and then `step` for each neighbour."""

    vertices: int
    edges: int
    skip: int
    step: int
    width: int  # of the header itself

    @classmethod
    def of(cls, line: str) -> _Header | None:
        if (match := _HEADER.fullmatch(line.strip())) is None:
            return None
        has_size, has_weights, has_edge_weights = (d == "1" for d in (match[3] or "").zfill(3))
        skip = int(match[4] or 1) if has_weights else 0
        return cls(
            vertices=int(match[1]),
            edges=int(match[2]),
            skip=skip + 1 if has_size else skip,
            step=2 if has_edge_weights else 1,
            width=len(line.split()),
        )

    def neighbours(self, vertex: int, words: list[str]) -> list[int] | None:
        """The neighbours on a vertex's line, or None if it cannot be that."""
        if not words:
            return []
        is_whole = len(words) >= self.skip and (len(words) - self.skip) % self.step == 0
        if vertex > self.vertices or not is_whole or not all(map(str.isdecimal, words)):
            return None
        others = list(map(int, words[self.skip :: self.step]))
        if others and (min(others) < 1 or max(others) > self.vertices or vertex in others):
            return None
        return others


def _lines(path: TextFile) -> Iterator[tuple[int, str]]:
    """The lines from the header on, with their numbers. A blank one is a lone vertex."""
    with open_bytes(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "replace") as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line[0] != "%")
        yield from itertools.dropwhile(lambda pair: pair[1].isspace(), lines)


def _header(found: Found) -> _Header | None:
    return _Header.of(next((line for line in found.lines if line[0] != "%"), ""))


def _fits(path: TextFile, header: _Header) -> bool:
    """Whether the lines go with the header. This stops at the first that tells either way."""
    awaited: dict[int, set[int]] = {}  # for a vertex to come, those that have listed it
    mutual = 0
    count = 0
    vertex = 0
    for vertex, (_, line) in enumerate(itertools.islice(_lines(path), 1, None), 1):
        others = header.neighbours(vertex, line.split())
        if others is None:
            return False
        earlier = {other for other in others if other < vertex}
        count += len(others)
        if earlier != awaited.pop(vertex, set()) or count > 2 * header.edges:
            return False
        mutual += len(earlier)
        if mutual >= _TELLING:
            return True
        for other in others:
            if other > vertex:
                awaited.setdefault(other, set()).add(vertex)
    return count == 2 * header.edges > 0 and vertex >= header.vertices


def recognises(found: Found) -> bool:
    if found.layout is not None:
        return found.layout == "metis"
    header = _header(found)
    return header is not None and _fits(found.text_files()[0], header)


def _read_graph(name: str, path: TextFile, header: _Header, request: Request) -> Entries:
    size = header.vertices
    entries = no_entries(name, (size, size), np.dtype(float), request, "metis")
    degrees = array.array("q")
    neighbours = array.array("i")
    weights = array.array("d")
    for vertex, (number, line) in enumerate(itertools.islice(_lines(path), 1, None), 1):
        words = line.split()
        others = header.neighbours(vertex, words)
        if others is None:
            raise InputError(
                f"{path}, line {number}: expected the neighbours of vertex {vertex} of a METIS "
                f"graph of {size}"
            )
        degrees.append(len(others))
        neighbours.extend(others)
        if header.step == 2:
            weights.extend(map(float, words[header.skip + 1 :: 2]))
    if len(degrees) < size or len(neighbours) != 2 * header.edges:
        raise InputError(
            f"{path} has {min(len(degrees), size)} vertices and {len(neighbours) / 2:.12g} edges, "
            f"where its METIS header promises {size} and {header.edges}"
        )
    values = np.asarray(weights) if header.step == 2 else np.ones(len(neighbours), np.int8)
    indptr = offsets(np.asarray(degrees)[:size])
    add_compressed(entries, "csr", indptr, np.asarray(neighbours) - 1, values, request.runs)
    return entries


def read(found: Found, request: Request) -> Entries:
    """The adjacency matrix, without the vertices' own weights. Each rank parses all of it."""
    name = found.name
    with request.reading(name):
        if (header := _header(found)) is None:
            raise InputError(f"{name} does not start with METIS's numbers of vertices and edges")
        # Such as a ring's, whose every line has two numbers.
        could_be_a_list = request.layout is None and all(
            len(line.split()) in (0, header.width) for _, line in _lines(found.text_files()[0])
        )
    if could_be_a_list and (request.columns or request.usual_columns):
        return delimited.read(found, request)
    if could_be_a_list:
        raise InputError(
            f"{name} could be a METIS graph or a list of edges: give --layout metis, or --columns "
            "ROW,COLUMN[,VALUE]"
        )
    with request.reading(name):
        request.allow("a METIS graph", "encoding", layout="metis")
        return _read_graph(name, found.text_file("a METIS graph"), header, request)
