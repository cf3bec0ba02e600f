"""Each case's lead against its target: the tables, their summary and the plot."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.harness import Bench, Contender, table


@dataclass
class Lead:
    """`times` is the slower of our threads and ranks, against the peer."""

    work: str
    case: str
    times: float
    target: float
    as_good: bool = True


@dataclass
class Case:
    """`measure` is a result's quality, for which lower is better."""

    name: str
    peers: list[Contender]
    ours: list[Contender]
    measure: Callable[[Any], float]


def compare(
    bench: Bench, work: str, target: float, title: str, quality: str, cases: Iterable[Case]
) -> None:
    """Race each case as it comes, and tabulate it against its fastest peer."""

    def row(case: Case) -> list[str]:
        bench.race(case.peers + case.ours)
        peer = min(case.peers, key=lambda peer: peer.median)
        theirs, ours = case.measure(peer.result), max(case.measure(one.result) for one in case.ours)
        times = peer.median / max(one.median for one in case.ours)
        bench.leads.append(Lead(work, case.name, times, target, ours <= theirs * (1 + 1e-5)))
        return [
            case.name,
            ", ".join(f"{one.name} {one.median:.3g}" for one in case.peers),
            ", ".join(f"{one.median:.3g}" for one in case.ours),
            f"{times:.1f}",
            f"{max(one.spread for one in (peer, *case.ours)):.0%}",
            f"{ours / theirs:.4f}",
        ]

    columns = (
        "Case",
        "Peer, seconds",
        "Our threads, ranks",
        "Lead",
        "Spread",
        f"{quality}, ours / peer's",
    )
    table(title, columns, map(row, cases))


def _by_work(leads: list[Lead]) -> dict[str, list[Lead]]:
    """Of cases with one input and several peers, only the least lead counts."""
    works: dict[str, dict[str, Lead]] = {lead.work: {} for lead in leads}
    for lead in sorted(leads, key=lambda lead: (lead.as_good, lead.times)):
        works[lead.work].setdefault(lead.case.split(": our")[0], lead)
    return {work: list(cases.values()) for work, cases in works.items()}


def summary(leads: list[Lead]) -> str:
    """A row for each kind of work, which names every case that misses its target."""
    lines = [
        "| Work | Target for each case | Least | Geometric mean | Most | Misses |",
        "| --- " * 6 + "|",
    ]
    for work, cases in _by_work(leads).items():
        times = [case.times for case in cases]
        misses = "; ".join(
            f"{case.case} ({case.times:.2f}{', worse quality' * (not case.as_good)})"
            for case in cases
            if case.times < case.target or not case.as_good
        )
        figures = cases[0].target, min(times), statistics.geometric_mean(times), max(times)
        lines.append(
            f"| {work} | " + " | ".join(f"{x:.3g}" for x in figures) + f" | {misses or 'none'} |"
        )
    return "\n".join(lines)


def plot(leads: list[Lead], path: Path) -> None:
    """A dot for each case against a peer, and a bar at its target."""
    from matplotlib.figure import Figure

    works = _by_work([lead for lead in leads if not lead.work.startswith(("Scaling", "Start-up"))])
    axes = Figure((8, 1 + 0.36 * len(works)), layout="constrained").subplots()
    for place, cases in enumerate(works.values()):
        for case in cases:
            axes.plot(case.times, place, "o" if case.as_good else "x", color="#2b5fa8", alpha=0.6)
        axes.plot(cases[0].target, place, "|", color="#d9792b", markersize=16, markeredgewidth=2)
    axes.set_xscale("log")
    ticks = [1, 2, 3, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(works)), works)
    axes.set(
        xlabel="lead over the fastest peer (bar: target; cross: worse quality)",
        ylim=(len(works) - 0.5, -0.5),
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path, dpi=110)
