"""The tree of a hierarchical NMF."""

from typing import TypedDict

from gridfactor.analysis.clusters import cluster_summary, heaviest
from gridfactor.io.store.fitted import Fitted


class Node(TypedDict):
    """Only a leaf has a `cluster`."""

    node: int
    parent: int
    cluster: int | None
    size: int
    terms: list[object]


def nodes(fitted: Fitted, n: int, names: object = None) -> list[Node]:
    """Each node with its parent, its size, its cluster if a leaf, and its n heaviest terms."""
    parents = fitted.numbers["parents"]
    leaves = fitted.numbers["leaves"]
    found: list[Node] = [
        {"node": node, "parent": parent, "cluster": None, "size": 0, "terms": []}
        for node, parent in enumerate(parents)
    ]
    for cluster, size in enumerate(cluster_summary(fitted, 0)["sizes"][: len(leaves)]):
        found[leaves[cluster]] |= {"cluster": cluster, "size": size}
    for node in reversed(found[1:]):
        found[node["parent"]]["size"] += node["size"]
    for row in heaviest(fitted, 1, fitted.side(1).arrays["nodes"], n, names).iter_rows(named=True):
        found[row["topic"]]["terms"].append(row.get("name") or row["term"])
    return found


def drawn(tree: list[Node]) -> str:
    """The nodes as lines of text, each under its parent."""
    lines = []
    waiting = [(tree[0], "", "")]
    while waiting:
        node, branch, stem = waiting.pop()
        what = "" if node["cluster"] is None else f"cluster {node['cluster']}, "
        noun = "row" if node["size"] == 1 else "rows"
        terms = (text if text.isprintable() else repr(text) for text in map(str, node["terms"]))
        lines.append(f"{branch}{what}{node['size']:,} {noun}: {', '.join(terms)}")
        if children := [child for child in tree if child["parent"] == node["node"]]:
            waiting += (
                (children[1], f"{stem}└─ ", f"{stem}   "),
                (children[0], f"{stem}├─ ", f"{stem}│  "),
            )
    return "\n".join(lines)
