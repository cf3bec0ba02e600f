"""NetworkX's default edge list: two nodes, and a Python dict of the edge's attributes."""

import re
from typing import TYPE_CHECKING

from gridfactor.io.collect import Collector, Labels
from gridfactor.io.forks import require_polars
from gridfactor.io.formats import delimited
from gridfactor.io.formats.blocks import Block, own_blocks
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.matrix.words import Words

if TYPE_CHECKING:
    import polars as pl

_DICT = r"\{(?:'.*)?\}"
_EDGE = rf"^(?<source>[^\s\x00]+)[ \t](?<target>[^\s\x00]+)[ \t](?<attributes>{_DICT})$"
# NumPy's scalars print as np.float64(3.0).
_WEIGHT = r"^\{(?:[^{}]*, )?'weight': (?:np\.\w+\()?([^,)}]+)"


def _parse(block: Block, rule: ValueRule) -> pl.DataFrame:
    """The source, target and weight of each edge. The weight is null where there is none."""
    import polars as pl

    line = pl.col("line")
    attributes = pl.col("attributes")
    frame = (
        block.lines()
        .with_columns(edge=line.str.extract_groups(_EDGE))
        .unnest("edge")
        .filter(attributes.is_not_null() | ~line.str.contains(r"^\s*(#|$)"))
        .with_columns(weight=attributes.str.extract(_WEIGHT).cast(pl.Float64, strict=False))
        .collect()
    )
    is_unread = attributes.str.contains("'weight':", literal=True) & pl.col("weight").is_null()
    faults = frame.filter(attributes.is_null() | is_unread)
    if faults.height:
        number, found = faults["number", "attributes"].row(0)
        if found:
            raise block.fault(number, f"no number can be read as the weight in {found[:60]}")
        raise block.fault(
            number,
            "expected NetworkX's NODE NODE {ATTRIBUTES}. If nodes have blanks in their names, "
            "give write_edgelist delimiter='\\t' and data=['weight']",
        )
    if fault := rule.first_fault(frame["weight"].fill_null(1).to_numpy()):
        raise block.fault(frame["number"][fault[0]], fault[1])
    return frame["source", "target", "weight"]


def _labels(nodes: pl.Series) -> Labels:
    integers = nodes.str.to_integer(strict=False)
    if integers.cast(str).equals(nodes):
        return integers.to_numpy()
    return Words.of_texts(nodes.to_list())


def recognises(found: Found) -> bool:
    first = next((line for line in found.lines if not line.startswith("#")), "")
    # Tuples as nodes are claimed so as to refuse them: their commas look like separators.
    return re.fullmatch(rf"(?:\(.*\) \(.*\)|[^,;\s]+[ \t][^,;\s]+)[ \t]{_DICT}", first) is not None


def read(found: Found, request: Request) -> Entries:
    """Each rank parses its own blocks. An edge without a weight has 1, as in NetworkX."""
    if request.columns:
        return delimited.read(found, request)
    require_polars("reading NetworkX's edge list")
    import polars as pl

    from gridfactor.io import frames

    collector = Collector(request)
    has_weights = False
    with frames.scanning(found.name, request):
        request.allow("a NetworkX edge list", "encoding")
        for blocks in own_blocks(found.text_files(), request.world):
            sources, targets, weights = pl.concat(_parse(block, request.rule) for block in blocks)
            has_weights |= weights.count() > 0
            collector.add(_labels(sources), _labels(targets), weights.fill_null(1).to_numpy())
    columns: list[str | int] = [0, 1, "weight"] if request.world.any(has_weights) else [0, 1]
    return collector.entries(found.name, format="networkx", columns=columns, parts=len(found.parts))
