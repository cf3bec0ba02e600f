"""Projecting what a fit will need on a cluster, without running it."""

import json
import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TypedDict

from gridfactor.errors import InputError
from gridfactor.families import Family
from gridfactor.grid.cost import Cost, Ghosts
from gridfactor.grid.grid import Shape, check_shape
from gridfactor.grid.machine import Core, Network
from gridfactor.io.files import reading
from gridfactor.jobs.problem import cost_of, read_any, read_entries, stored_entries
from gridfactor.jobs.session import session
from gridfactor.matrix import locality
from gridfactor.matrix.source import MOST_ROWS, Tally
from gridfactor.matrix.table import Table
from gridfactor.options.kinds import integer, pair, real

_MARGIN = 1.25  # the error that the estimate of memory is allowed
_MOST_NODES = 4096
_CORES_A_RANK = 16


@dataclass(frozen=True)
class Cluster:
    """A node's cores and bytes, their speed, and whatever is settled of the job's size."""

    cores: int
    memory: float
    core: Core = field(default_factory=Core)
    network: Network = field(default_factory=Network)
    nodes: int | None = None
    ranks: int | None = None
    ranks_per_node: int | None = None
    usual_ranks_per_node: int | None = None  # for when nothing else settles them
    is_link_measured: bool = False  # between hosts, with the usual ranks sharing it

    def network_for(self, ranks_per_node: int) -> Network:
        """More ranks on a node than it was measured with have only their shares of its link."""
        if not (self.is_link_measured and self.usual_ranks_per_node):
            return self.network
        share = min(1, self.usual_ranks_per_node / ranks_per_node)
        return replace(self.network, between_hosts=share * self.network.between_hosts)

    @classmethod
    def examined(cls, path: str) -> Cluster:
        """Nodes like the first in a report that `doctor` has written."""
        with reading(path):
            text = Path(path).read_bytes()
        try:
            report = json.loads(text)
            first, *others = report["hosts"]
            usual = Network()
            positive = real(0, above=True).convert
            network = Network(
                between_hosts=positive(report["bandwidth"]) if others else usual.between_hosts,
                within_host=positive(report.get("bandwidth_within_hosts", usual.within_host)),
                latency=positive(report["latency"]) if others else usual.latency,
            )
            return cls(
                cores=max(1, round(positive(first["cores"]))),
                memory=positive(first["memory"]),
                core=Core(*(positive(report["core"][rate.name]) for rate in fields(Core))),
                network=network,
                usual_ranks_per_node=integer(1).convert(first["ranks"]),
                is_link_measured=bool(others),
            )
        except ValueError, TypeError, KeyError, OverflowError:
            raise InputError(f"{path} is not a file that `doctor -o` has written") from None


class Layout(TypedDict):
    """The projection for one size of job."""

    nodes: int
    ranks: int
    ranks_per_node: int
    threads: int
    grid: str
    memory_per_rank: int
    block_bytes: int
    panel_bytes: list[int]
    fits: bool
    bytes_per_iteration: int
    bytes_between_hosts: int
    seconds_per_iteration: float
    exchange_seconds: float


class Plan(Layout):
    """The projection for the job's size, and for some that are `larger`."""

    model: str
    k: int
    shape: list[int]
    entries: int
    factor_bytes: list[int]
    node: dict[str, int]
    network: dict[str, float]
    fewest_nodes: int | None
    partitioned: bool
    larger: list[Layout]


def _measured(path: str, family: Family) -> Cost:
    """The cost of fitting a file, from one pass that keeps only the ids and their counts."""
    with session(None, None) as (world, pool):
        source = read_any(world, pool, path, replace(family, transpose=False), count_only=True)
    shape = source.shape[::-1] if family.transpose else source.shape
    if isinstance(source, Table):
        return cost_of(family, shape, math.prod(shape) if family.inputs.is_sparse else None)
    tally = source.batches if isinstance(source.batches, Tally) else Tally(source.batches)
    cost = cost_of(family, shape, stored_entries(source, tally.entries, family.inputs))
    tally = tally.transposed() if family.transpose else tally
    return replace(cost, lengths=tally.lengths(family.inputs.is_graph and source.listed))


def _with_locality(
    cost: Cost, path: str, family: Family, layout: Layout, memory: float
) -> Ghosts | None:
    """The ghosts, if the fit would choose owners by locality and this machine has room to try."""
    if layout["nodes"] == 1 or cost.entries is None or not cost.has_halos:
        return None
    grid = pair(layout["grid"])
    each = layout["ranks_per_node"]
    parts = locality.parts_for(cost.shape, cost.entries, grid, memory / each)
    with session(None, None) as (world, pool):
        if parts == 1 or not locality.has_room(cost.shape, cost.entries, pool.memory):
            return None
        entries = read_entries(world, pool, path, replace(family, grid=None))
        return locality.foreseen_ghosts(
            pool, entries, grid, parts, each, family.inputs.is_graph, family.k
        )


def _stated(shape: Shape, entries: int | None, family: Family) -> int | None:
    if max(shape) > MOST_ROWS:
        raise InputError(f"the limit is {MOST_ROWS} on each side of a matrix")
    if entries is None and family.inputs.is_sparse:
        raise InputError(f"give --entries, since {family.name} takes a list of entries")
    if entries and entries > math.prod(shape):
        raise InputError("a {:,} x {:,} matrix cannot have {:,} entries".format(*shape, entries))
    return 2 * entries if entries and family.inputs.is_graph else entries


def _layout(cost: Cost, cluster: Cluster, ranks: int, each: int, family: Family) -> Layout:
    """The projection for `ranks` ranks, `each` to a node."""
    each = min(each, ranks)
    threads = family.threads or max(1, cluster.cores // each)
    grid = pair(family.grid) if family.grid else cost.cheapest_grid(ranks, threads)
    computing = cost.computing(grid, cluster.core) / min(threads, cluster.cores / each)
    memory = cost.memory(grid)
    exchanging = cost.exchanging(grid, cluster.network_for(each), each)
    return {
        "nodes": -(-ranks // each),
        "ranks": ranks,
        "ranks_per_node": each,
        "threads": threads,
        "grid": "{}x{}".format(*grid),
        "memory_per_rank": round(memory),
        "block_bytes": round(cost.block(ranks)),
        "panel_bytes": list(map(round, cost.panels(grid))),
        "fits": _MARGIN * each * memory <= cluster.memory,
        "bytes_per_iteration": round(cost.exchanged(grid)),
        "bytes_between_hosts": round(ranks * cost.from_other_hosts(grid, each)),
        "seconds_per_iteration": computing + exchanging,
        "exchange_seconds": exchanging,
    }


def _ranks(cluster: Cluster, family: Family) -> tuple[int | None, int]:
    """The number of ranks if it is settled, and how many go on a node."""
    ranks = cluster.ranks
    nodes = cluster.nodes
    if family.grid:
        ranks = ranks or math.prod(pair(family.grid))
        check_shape(pair(family.grid), ranks)
    usual = max(1, cluster.cores // (family.threads or _CORES_A_RANK))
    usual = usual if family.threads else cluster.usual_ranks_per_node or usual
    each = cluster.ranks_per_node or (-(-ranks // nodes) if ranks and nodes else usual)
    if ranks and nodes and -(-ranks // each) != nodes:
        raise InputError(f"{ranks} ranks do not fill {nodes} nodes with {each} on each")
    return ranks or (nodes * each if nodes else None), each


def plan(family: Family, matrix: str | tuple[Shape, int | None], cluster: Cluster) -> Plan:
    """The projection for a file, or for a shape and its entries (None if it is dense).

    Its figures are for the job's size if that is given, and else for the fewest nodes that fit.
    """
    ranks, each = _ranks(cluster, family)
    if isinstance(matrix, str):
        cost = _measured(matrix, family)
    else:
        shape = matrix[0][::-1] if family.transpose else matrix[0]
        cost = cost_of(family, shape, _stated(*matrix, family))
    shape = cost.shape
    entries = cost.entries
    free = replace(family, grid=None)
    if family.inputs.is_graph and shape[0] != shape[1]:
        raise InputError("a graph's matrix must be square, and this is {} × {}".format(*shape))
    layouts = (_layout(cost, cluster, n * each, each, free) for n in range(1, _MOST_NODES + 1))
    fewest = next((layout for layout in layouts if layout["fits"]), None)
    chosen = _layout(cost, cluster, ranks, each, family) if ranks else fewest
    if chosen is None:
        raise InputError(
            f"no number of nodes up to {_MOST_NODES} has room for this with {each} ranks on each: "
            "put fewer ranks on a node, or use larger nodes or a smaller k"
        )
    ghosts = None
    if isinstance(matrix, str):
        ghosts = _with_locality(cost, matrix, family, chosen, cluster.memory)
    if ghosts:
        chosen = _layout(replace(cost, counted=ghosts), cluster, chosen["ranks"], each, family)
    more = [] if ranks else [chosen["ranks"] * times for times in (2, 4, 8)]
    return {
        "model": family.name,
        "k": family.k,
        "shape": list(shape),
        "entries": math.prod(shape) if entries is None else entries,
        "factor_bytes": [size * cost.row for size in shape],
        "node": {"cores": cluster.cores, "memory": round(cluster.memory), "ranks": each},
        "network": {
            "bandwidth": cluster.network_for(each).between_hosts,
            "latency": cluster.network.latency,
            "measured": cluster.is_link_measured,
        },
        "fewest_nodes": fewest["nodes"] if fewest else None,
        **chosen,
        "partitioned": ghosts is not None,
        "larger": [_layout(cost, cluster, count, each, free) for count in more],
    }
