"""How fast a machine's cores and network are, as `doctor` measures it and `plan` takes it."""

from dataclasses import dataclass

GATHERED_LINES = 4  # in a factor row of the sparse product that is timed


@dataclass(frozen=True)
class Core:
    """What one core does in a second, while the others are busy too. The defaults are an EPYC's.

    `multiply_adds` are those of a dense product in float32, and `streamed` is bytes that are read
    or written in order. The other two are entries of a sparse product, by where its factor lies.
    """

    multiply_adds: float = 4.5e10
    streamed: float = 3e10
    entries_in_cache: float = 2.2e8
    entries_in_memory: float = 4.5e7


@dataclass(frozen=True)
class Network:
    """The bytes that a rank exchanges in a second, and the seconds of the least allreduce."""

    between_hosts: float = 3e9
    within_host: float = 3e9
    latency: float = 1e-5
