"""From an input to a matrix on a grid."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict, Unpack

import numpy as np

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.families.base import Data, Family
from gridfactor.grid import memory
from gridfactor.grid.cost import Cost
from gridfactor.grid.grid import Grid, Shape, check_shape
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces
from gridfactor.io.events import Events
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.io.store.fitted import TrainingEntries
from gridfactor.io.text.columns import Choice
from gridfactor.kernels import sparse
from gridfactor.matrix.decay import decay
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.distribute import Merge, distribute, filtered
from gridfactor.matrix.graph import Linked, as_graph, undirected
from gridfactor.matrix.ids import Index
from gridfactor.matrix.locality import local_owners
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.table import Table
from gridfactor.options.kinds import pair, weights
from gridfactor.options.shared import Inputs, Options

if TYPE_CHECKING:
    from gridfactor.jobs.features import FeatureTable

type FeatureTables = Mapping[int, FeatureTable]
"""By side."""

type Owners = tuple[Pieces | None, Pieces | None] | None

_REPEATS = {"sum": sparse.SUM, "last": sparse.LAST, "largest": sparse.LARGEST}


@dataclass
class Problem:
    """The data on its grid, its source (emptied of entries), and what was done to the input.

    `seen` is a recommender's matrix before `min_value`, since its users have seen all of that.
    """

    data: Data
    source: Entries | Table
    changes: dict[str, int]
    features: FeatureTables
    seen: SparseMatrix | None

    def training_entries(self) -> TrainingEntries:
        """What a recommender keeps."""
        assert self.seen is not None
        return TrainingEntries(self.seen.block, self.seen.rows.panel, self.seen.columns.panel)


class Asked(TypedDict, total=False):
    """The parts of a `Request` that do not follow from the options."""

    triples: bool
    usual_columns: Choice
    usual_missing: float | None
    usual_encoding: str | None
    known: tuple[Index | None, Index | None]
    ids_only: bool
    count_only: bool
    leaves_ids_spread: bool


@dataclass(frozen=True, kw_only=True)
class _SecondGraph(Options):
    inputs = Inputs(is_graph=True, frames_list_entries=True)


def merge_of(options: Options) -> Merge:
    """What becomes of repeated pairs, low values and zeros."""
    inputs = options.inputs
    return Merge(_REPEATS[inputs.repeats], options.min_value, keep_zeros=inputs.has_ratings)


def read_any(
    world: Group,
    pool: ThreadPool,
    data: object,
    options: Options,
    nonnegative: bool = False,
    **asked: Unpack[Asked],
) -> Entries | Table:
    """Read an input as the options say. Collective."""
    if options.transpose and "known" in asked:
        asked["known"] = asked["known"][::-1]
    request = Request(
        world,
        pool,
        ValueRule(np.dtype(options.dtype), nonnegative),
        graph=options.inputs.is_graph,
        ratings=options.inputs.has_ratings,
        tensor=options.inputs.is_tensor,
        columns=options.columns,
        header=options.header,
        dataset=options.dataset,
        layout=options.layout,
        encoding=options.encoding,
        missing=options.missing,
        shape=pair(options.shape) if options.shape else None,
        time_column=(options.time_column or "") if options.is_timed else None,
        events=Events(weights(options.event_weights)) if options.event_weights else None,
        **asked,
    )
    source = read(data, request)
    if not options.transpose:
        return source
    if chosen := source.read_as.get("columns"):
        chosen[:2] = chosen[1::-1]
    return source.transposed()


def read_source(
    world: Group, pool: ThreadPool, data: object, options: Options, **asked: Unpack[Asked]
) -> Entries | Table:
    """Read the input as this model takes it. Collective."""
    if options.grid:
        check_shape(pair(options.grid), world.size)
    inputs = options.inputs
    floor = options.min_value
    nonnegative = not (inputs.is_signed or (floor is not None and floor >= 0))
    asked.setdefault("triples", inputs.frames_list_entries)
    with world.clock("read"):
        source = read_any(world, pool, data, options, nonnegative, **asked)
        has_only_pairs = len(source.read_as.get("columns", ())) == 2
        if inputs.has_ratings and has_only_pairs and "ids_only" not in asked:
            raise InputError(f"{source.name} has only pairs of ids, and this model needs ratings")
        gaps = source.has_gaps(world) if isinstance(source, Table) else "gaps" in source.read_as
        if gaps and not inputs.is_feedback:
            raise InputError(
                f"{source.name} has empty cells (NaN): only als and nmf --masked can leave them out"
            )
        if isinstance(source, Table) and (inputs.is_sparse or floor is not None or options.scale):
            source = source.entries(world, inputs.has_ratings, skip_nan=inputs.is_feedback)
        return as_graph(world, source) if inputs.is_graph else source


def read_entries(
    world: Group, pool: ThreadPool, data: object, options: Options, **asked: Unpack[Asked]
) -> Entries:
    """`read_source`, with a dense matrix as entries too. Collective."""
    source = read_source(world, pool, data, options, **asked)
    if isinstance(source, Table):
        return source.entries(world, options.inputs.has_ratings)
    return source


def read_training(
    world: Group,
    pool: ThreadPool,
    data: object,
    family: Family,
    given_features: tuple[object, object],
    **asked: Unpack[Asked],
) -> tuple[Entries | Table, FeatureTables]:
    """`read_source` for a fit: with any decay, and with any features. Collective."""
    if any(family.feature_inputs):  # matching by id needs all the ids on every rank
        asked["leaves_ids_spread"] = False
    source = read_source(world, pool, data, family, **asked)
    if isinstance(source, Entries) and family.half_life:
        decay(world, source, family.half_life)
    if isinstance(source, Entries) and any(family.feature_inputs):
        from gridfactor.jobs.features import features_for

        return source, features_for(world, pool, source, family, given_features)
    return source, {}


def read_graph(
    world: Group, pool: ThreadPool, data: object, beside: Options, encoding: str | None
) -> Entries:
    """A second input that is a graph, read with no option but the precision. Collective."""
    options = _SecondGraph(dtype=beside.dtype)
    try:
        return read_entries(world, pool, data, options, usual_encoding=encoding)
    except InputError as error:
        if "--" in str(error):
            raise InputError(
                f"{error}. Flags cannot be given for a graph here: convert it with them first"
            ) from None
        raise


def stored_entries(source: Entries, count: int, inputs: Inputs) -> int:
    """At most how many entries are stored, of `count` that were read. An edge is stored twice."""
    return 2 * count if inputs.is_graph and source.listed else count


def cost_of(family: Family, shape: Shape, entries: int | None) -> Cost:
    """The cost of a fit to a matrix with this many stored entries, or with None a dense one."""
    itemsize = np.dtype(family.dtype).itemsize
    return Cost(shape, entries, itemsize, family.demand(), graph=not family.has_column_factor)


def cost_for(world: Group, source: Entries | Table, family: Family) -> Cost:
    """The cost of fitting an input that has been read. Collective."""
    if isinstance(source, Table):
        return cost_of(family, source.shape, None)
    return cost_of(family, source.shape, stored_entries(source, source.count(world), family.inputs))


def _sparse(
    grid: Grid, source: Entries, family: Family, cost: Cost, owners: Owners
) -> tuple[SparseMatrix, SparseMatrix | None, dict[str, int]]:
    """The matrix, a recommender's before `min_value`, and what was left out."""
    merge = merge_of(family)
    is_feedback = family.inputs.is_feedback
    has_halos = not cost.demand.is_direct
    if has_halos and owners is None:
        owners = local_owners(grid, source, False, family.k)
    first = merge.without_floor() if is_feedback else merge
    seen, changes = distribute(grid, source, first, owners=owners, halos=has_halos)
    matrix, dropped = filtered(seen, merge) if is_feedback else (seen, {})
    if cost.regroups(grid.shape):
        matrix.regroup()
    return matrix, seen if is_feedback else None, changes | dropped


@contextlib.contextmanager
def laid_out(
    world: Group,
    device: Device,
    source: Entries | Table,
    family: Family,
    features: FeatureTables | None = None,
    owners: Owners = None,
) -> Iterator[Problem]:
    """Put the source on the grid that was asked for, or on the cheapest. Collective."""
    cost = cost_for(world, source, family)
    pool = device.host_pool
    threads = int(world.min(pool.size))
    shape = pair(family.grid) if family.grid else cost.cheapest_grid(world.size, threads)
    with world.agree():
        what = "a fit of {}, {:,} x {:,}, with k = {},".format(source.name, *source.shape, family.k)
        if not isinstance(device, Cpu):
            memory.require(cost.least_device_memory(shape), device.memory, what, device.name)
        memory.require(cost.least_memory(shape), pool.memory, what)
    matrix: StoredMatrix
    graph = seen = None
    merge = merge_of(family)
    with Grid.open(world, pool, shape, device) as grid:
        with world.clock("read" if isinstance(source, Table) else "distribute"):
            if isinstance(source, Linked):
                matrix, graph, changes = source.distribute(grid, merge)
            elif family.inputs.is_graph:
                matrix, changes = undirected(grid, source, family.min_value, family.k)
            elif isinstance(source, Table):
                matrix = DenseMatrix.from_table(grid, source)
                changes = {}
            else:
                matrix, seen, changes = _sparse(grid, source, family, cost, owners)
        features = features or {}
        of_rows, of_columns = (
            features[side].of(axis.owned) if side in features else None
            for side, axis in enumerate((matrix.rows, matrix.columns))
        )
        data = Data(matrix, graph, source.unfolding, (of_rows, of_columns))
        yield Problem(data, source, {name: n for name, n in changes.items() if n}, features, seen)


def require_entries(problem: Problem) -> None:
    """Refuse a matrix with nothing in it. Collective."""
    if problem.data.matrix.count() == 0:
        gone = ", ".join(f"{name.replace('_', ' ')}: {n}" for name, n in problem.changes.items())
        raise InputError(
            f"{problem.source.name} has no entries to factorise" + (f" ({gone})" if gone else "")
        )
