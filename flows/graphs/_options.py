"""The options that say how rows become edges, declared once for every graph flow."""

from argparse import BooleanOptionalAction
from typing import Annotated, Literal

from ..core._options import Flag, Options


class GraphOptions(Options, total=False):
    """Keywords for any graph flow: `Options`, and those of import. `docs/graphs.md` has them."""

    undirected: Annotated[
        bool | None,
        Flag(
            "each edge also runs the other way (default: if the input says so)",
            action=BooleanOptionalAction,
        ),
    ]
    weight: Annotated[str | int | None, Flag("the column of weights", metavar="COL")]
    source_column: Annotated[
        str | int | None, Flag("default: one named as a source, or the first", metavar="COL")
    ]
    target_column: Annotated[
        str | int | None, Flag("default: one named as a target, or the second", metavar="COL")
    ]
    vertices: Annotated[
        object, Flag("ids that are vertices, with an edge or without", metavar="FILE")
    ]
    duplicates: Annotated[
        Literal["merge", "keep"] | None,
        Flag("repeated edges (default: merge; with --weight, keep)", choices=("merge", "keep")),
    ]
