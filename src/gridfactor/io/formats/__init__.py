"""A module for each format of input file. To add one, write its module and list it here."""

from typing import Protocol

from gridfactor.io.formats import (
    arrow,
    converted,
    delimited,
    frostt,
    h5ad,
    hdf5,
    idx,
    jsonl,
    libsvm,
    market,
    matlab,
    metis,
    netflix,
    networkx,
    npy,
    npz,
    parquet,
    planc,
    refused,
    table,
    tenx,
    uci,
)
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


class Format(Protocol):
    """What each module has. It imports what is slow to load only once it reads."""

    def recognises(self, found: Found) -> bool:
        """Whether the input is in this format, by its contents or its `layout`. Not collective."""

    def read(self, found: Found, request: Request) -> Entries | Table:
        """This rank's share. Collective, so an error of one rank is raised in `world.agree`."""


# The first that recognises an input reads it.
FORMATS: tuple[Format, ...] = (
    planc,
    refused,
    tenx,
    matlab,
    converted,
    h5ad,
    hdf5,
    npy,
    npz,
    idx,
    parquet,
    arrow,
    market,
    jsonl,
    table,
    libsvm,
    netflix,
    networkx,
    uci,
    frostt,
    metis,
    delimited,
)
