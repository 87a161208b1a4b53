"""The options that say how rows become edges, declared once for every graph flow."""

from typing import Annotated, Literal

from .._options import Flag, Options, switch


class GraphOptions(Options, total=False):
    """Keywords for any graph flow: `Options`, and those of import. `docs/graphs.md` has them."""

    undirected: Annotated[bool, switch("each edge also runs the other way")]
    weight: Annotated[str | int | None, Flag("the column of weights", metavar="COL")]
    source_column: Annotated[
        str | int | None, Flag("default: the first, but for row labels and weights", metavar="COL")
    ]
    target_column: Annotated[str | int | None, Flag("default: the next such", metavar="COL")]
    vertices: Annotated[
        object, Flag("ids that are vertices, with an edge or without", metavar="FILE")
    ]
    duplicates: Annotated[
        Literal["merge", "keep"] | None,
        Flag("repeated edges (default: merge; with --weight, keep)", choices=("merge", "keep")),
    ]
