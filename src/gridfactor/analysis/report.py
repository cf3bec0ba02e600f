"""One self-contained page about a model. The user's text is escaped, and never put in a figure."""

import base64
import html
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gridfactor.analysis import figures, tree
from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.clusters import cluster_summary, topics
from gridfactor.analysis.recommend import Wanted, similar
from gridfactor.devices.cpu import Cpu
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.text.lists import read_texts
from gridfactor.matrix.source import Entries

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST = 100  # components shown
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; margin: 2rem auto;
       max-width: 62rem; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 2rem 0 .3rem } p { margin: .3rem 0 }
table { border-collapse: collapse; width: 100% } img { max-width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0;
         border-bottom: 1px solid #e3e6ec; overflow-wrap: anywhere }
th { overflow-wrap: normal }
.side { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 0 1rem }
"""


def _table(rows: Iterable[Iterable[object]], header: Iterable[str] = ()) -> str:
    """Rows whose first cell is their heading."""
    lines = ["".join(f"<th>{html.escape(name)}</th>" for name in header)]
    for first, *rest in ([html.escape(str(cell)) for cell in row] for row in rows):
        lines.append(f"<th>{first}</th>" + "".join(f"<td>{cell}</td>" for cell in rest))
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines if line) + "</table>"


def _section(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>"


def _figure(title: str, caption: str, figure: Figure) -> str:
    source = "data:image/png;base64," + base64.b64encode(figures.image(figure, "png")).decode()
    width = round(figures.SCREEN_DPI * figure.get_figwidth())
    return _section(
        title, f'<img alt="{title}" width="{width}" src="{source}">', f"<p>{caption}</p>"
    )


def _joined(frame: pl.DataFrame, by: str, ids: str, names: str) -> dict[object, str]:
    """For each value of `by`, its rows' names, or their ids where they have none."""
    text = pl.col(ids).cast(pl.String)
    text = pl.col(names).fill_null(text) if names in frame.columns else text
    return dict(frame.group_by(by, maintain_order=True).agg(text.str.join(" · ")).rows())


def _neighbours(fitted: Fitted, pool: ThreadPool, names: object) -> str:
    items = fitted.side(1)
    top = np.argsort(-items.arrays["counts"], kind="stable")[:15]
    near = _joined(
        pl.concat(
            similar(
                Group(), Cpu(pool), Catalogue(fitted), 1, items.ids[top], Wanted(4, names=names)
            )
        ),
        "item",
        "similar",
        "title",
    )
    titles = items.ids if names is None else read_texts(names, fitted, 1)[0]
    rows = [
        (titles[j] or items.ids[j], items.arrays["counts"][j], near.get(items.ids[j], ""))
        for j in top
    ]
    return _section(
        "Popular items and their neighbours", _table(rows, ("Item", "Users", "Most similar"))
    )


def _components(fitted: Fitted, side: int, names: object) -> str:
    terms = _joined(topics(fitted, side, 10, names), "topic", "term", "name")
    about = cluster_summary(fitted, side if fitted.further else 1 - side)
    rows = [[c, size, terms.get(c, "")] for c, size in enumerate(about["sizes"][:_MOST])]
    if "leaves" in fitted.numbers and side == 1:
        return _section(
            "Tree", f"<pre>{html.escape(tree.drawn(tree.nodes(fitted, 8, names)))}</pre>"
        )
    if "conductance" not in about:
        return _section("Topics", _table(rows, ("Topic", "Size", "Top terms")))
    for row, conductance in zip(rows, about["conductance"], strict=False):
        row.insert(2, "" if conductance is None else f"{conductance:.3f}")
    header = (
        "Cluster",
        "Size",
        "Conductance",
        "Top terms" if fitted.columns else "Strongest members",
    )
    return _section(
        "Clusters", f"<p>Modularity {about['modularity']:.3f}.</p>", _table(rows, header)
    )


def _pictures(
    fitted: Fitted, side: int, shape: tuple[int, int] | None, graph: Entries | None
) -> str:
    if shape:
        factors = fitted.side(side).factors
        if shape[0] * shape[1] != len(factors):
            raise InputError(
                f"an image of {shape[0]}x{shape[1]} has {shape[0] * shape[1]} pixels, "
                f"and a part has {len(factors)}"
            )
        images = factors.T[:_MOST].reshape(-1, *shape)
        return _figure(
            "Parts", "Each component as an image, scaled to its own peak.", figures.parts(images)
        )
    title = "The graph, ordered by cluster"
    if graph:
        return _figure(title, "Darker cells hold more edges.", figures.edges(fitted, graph))
    if fitted.links is not None:
        caption = "Darker blocks have more weight for each pair of vertices."
        return _figure(
            title, caption, figures.blocks(fitted.links, cluster_summary(fitted, 0)["sizes"])
        )
    return ""


def page(
    fitted: Fitted,
    pool: ThreadPool,
    facts: Mapping[str, str],
    side: int,
    names: object,
    image_shape: tuple[int, int] | None,
    graph: Entries | None,
) -> str:
    """The HTML. `facts` are the lines of the summary."""
    summary = fitted.summary
    fitted.require(
        image_shape is None or fitted.family.has_parts, "showing parts as images", "an nmf model"
    )
    charts = (
        _figure("Convergence", "The objective after each iteration.", figures.convergence(fitted)),
        _figure("Time by phase", "The mean over the ranks.", figures.phases(summary["seconds"])),
        _figure(
            "Balance between ranks",
            "Entries and working time, against the mean.",
            figures.balance(summary),
        ),
    )
    details = ""
    if fitted.is_recommender and not image_shape:
        details = _neighbours(fitted, pool, names)
    elif fitted.family.is_nonnegative and not image_shape:
        details = _components(fitted, side, names)
    title = html.escape(f"gridfactor: {facts['model']}")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>"
        f"{_table(list(facts.items())[1:])}<div class=side>{''.join(charts)}</div>"
        f"{_pictures(fitted, side, image_shape, graph)}{details}</html>"
    )
