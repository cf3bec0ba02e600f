"""A fit's summary in words."""

from typing import TYPE_CHECKING

from gridfactor.families import select

if TYPE_CHECKING:
    from gridfactor.io.store.summary import HeldOut, Summary, UpdateRecord
    from gridfactor.matrix.source import ReadAs

_CHANGES = {
    "merged": "{:,} repeated entries merged",
    "below_min_value": "{:,} entries below the minimum value dropped",
    "zeros": "{:,} stored zeros dropped",
    "loops": "{:,} loops dropped",
    "symmetrised": "not symmetric, so each pair took its larger weight",
    "without_features": "vertices without features: {:,}",
    "without_links": "rows that are not in the graph: {:,}",
}
_NOTES = {
    "comments": "comments passed over among the entries: {:,}",
    "repeated": "repeated labels given a suffix: {:,}",
    "other_features": "features of other types left out: {:,}",
    "totals": "without the totals in {}",
}
_SHOWN_ELSEWHERE = {
    "k",
    "feedback",
    "grid",
    "threads",
    "keep_entries",
    "columns",
    "header",
    "loss",
    "masked",
}


def counted(number: int, noun: str) -> str:
    """A number and its noun."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def size(count: float) -> str:
    """Bytes, in decimal units."""
    power = sum(count >= 999.5 * 1000**n for n in range(5))
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def matrix_line(summary: Summary) -> str:
    """The matrix's size."""
    return (
        " x ".join(f"{size:,}" for size in summary["shape"]) + f", {summary['entries']:,} entries"
    )


def ranks_line(summary: Summary) -> str:
    """The ranks and threads."""
    ranks = counted(summary["ranks"], "rank")
    threads = counted(summary["threads"], "thread")
    device = summary.get("device", "cpu")
    gpu = "" if device == "cpu" else f", on {device}"
    return f"{ranks} on a {summary['grid']} grid, {threads} each{gpu}"


def read_as_line(read_as: ReadAs) -> str:
    """How an input was read."""
    parts = [f"{read_as['separator']}-separated" if "separator" in read_as else read_as["format"]]
    if read_as.get("parts", 1) > 1:
        parts.append(f"{read_as['parts']} parts")
    if "row_names" in read_as:
        parts.append("a table " + ("with" if read_as["row_names"] else "without") + " row names")
    if "header" in read_as:
        parts.append("header" if read_as["header"] else "no header")
    if "columns" in read_as:
        roles = zip(("rows", "columns", "values"), read_as["columns"], strict=False)
        parts += [
            f"{role} from {name!r}" if isinstance(name, str) else f"{role} from column {name}"
            for role, name in roles
        ]
    parts += [text.format(read_as.get(key)) for key, text in _NOTES.items() if key in read_as]
    return ", ".join(parts)


def _holdout(held: HeldOut | None) -> str:
    text = "{entries:,} entries; {metric} {score:.4f} over {users:,} users"
    return text.format(**held) if held else ""


def _graph(summary: Summary) -> str:
    how = read_as_line(summary["graph_read_as"])
    return f"{summary['graph']} ({how}), {summary['graph_entries']:,} entries"


def _updates(updates: list[UpdateRecord]) -> str:
    text = (
        "{input} (entries {entries:,}, new rows {new_rows:,}, new columns {new_columns:,}, "
        "rows solved {solved_rows:,}, sweeps {sweeps})"
    )
    return (
        f"{len(updates)} since the fit above; the last from {text.format(**updates[-1])}"
        if updates
        else ""
    )


def facts(summary: Summary) -> dict[str, str]:
    """The lines of the summary, by name."""
    options = summary["options"]
    seconds = summary["seconds"]
    ending = "converged" if summary["converged"] else "the most allowed"
    ending = "chosen on held-out entries" if "holdout" in summary else ending
    ending = counted(len(summary["leaves"]), "cluster") if "leaves" in summary else ending
    sketched = summary["sketched_iterations"]
    ending += f"; {sketched} on a sketch" if sketched else ""
    ending += f"; resumed after {summary['resumed_after']}" if "resumed_after" in summary else ""
    error = (
        f", relative error {summary['relative_error']:.4g}" if "relative_error" in summary else ""
    )
    phases = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items() if value >= 0.005)
    exchanged = max(summary.get("bytes_per_iteration", [0]))
    fresh = summary.get("not_in_init", ())
    forgotten = summary.get("forgotten")
    lines = {
        "model": f"{select(summary['model'], options).name}, k = {summary['k']}",
        "input": f"{summary['input']} ({read_as_line(summary['read_as'])})",
        "matrix": matrix_line(summary),
        "graph": _graph(summary) if "graph" in summary else "",
        **{f"features of {noun}": text for noun, text in summary.get("features", {}).items()},
        "changes": "; ".join(
            ("in the graph, " if name.startswith("graph_") else "")
            + _CHANGES[name.removeprefix("graph_")].format(n)
            for name, n in summary["changes"].items()
        ),
        "options": ", ".join(
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in options.items()
            if name not in _SHOWN_ELSEWHERE and not (value is False and name != "biases")
        ),
        "not in init": "{:,} rows, {:,} columns".format(*fresh) if any(fresh) else "",
        "ran on": ranks_line(summary),
        "exchanged": f"{size(exchanged)} a rank in each iteration" if exchanged else "",
        "iterations": f"{summary['iterations']} ({ending})",
        "objective": f"{summary['objective']:.7g}{error}",
        "seconds": f"{sum(seconds.values()):.2f}" + (f" ({phases})" if phases else ""),
        "singular values": " ".join(f"{s:.5g}" for s in summary.get("singular_values", [])[:10]),
        "best seed": str(summary.get("best_seed", "")),
        "held out": _holdout(summary.get("holdout")),
        "updates": _updates(summary.get("updates", [])),
        "forgotten": "{:,} users, {:,} items".format(*forgotten) if forgotten else "",
        "warning": "the factors are all zero: is the penalty too large?"
        if summary["all_zero"]
        else "",
    }
    return {name: text for name, text in lines.items() if text}
