"""The options that flows share: those of all, and those that say how rows become edges."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from ._kinds import (
    Cells,
    Choice,
    ColumnTypes,
    Data,
    Name,
    Option,
    Size,
    Switch,
    SwitchOrFunction,
    Whole,
)

PathLike = str | os.PathLike[str]

WHERE = "device", "cluster", "workers", "memory", "gpu_memory", "scratch"  # a flow runs


class Options(TypedDict, total=False):
    """Keywords for any flow. `docs/reference.md` describes them."""

    overwrite: Annotated[bool, Switch("replace OUT if it is a file or a Zarr store")]
    durable: Annotated[bool, Switch("flush a new store to the disk before it appears")]
    device: Annotated[
        Literal["auto", "gpu", "cpu"],
        Choice("default: the GPU if every worker has one", checked=False),
    ]
    cluster: Annotated[str | None, Option("a Dask scheduler to use", "ADDRESS")]
    workers: Annotated[int | None, Whole("default: one for each GPU, or one", least=1)]
    memory: Annotated[int | str | None, Size("each worker's RAM budget, such as 8GiB", "SIZE")]
    gpu_memory: Annotated[int | str | None, Size("each worker's GPU budget", "SIZE")]
    scratch: Annotated[
        PathLike | None, Option("a folder for temporary data (default: beside OUT)", "DIR")
    ]
    encoding: Annotated[str, Option("of text input (default: utf-8)", "NAME")]
    header: Annotated[bool | None, Switch("whether text starts with column names", negatable=True)]
    delimiter: Annotated[str | None, Option("of text: a mark, `tab` or `space`", "MARK")]
    decimal: Annotated[Literal[".", ","] | None, Option("the decimal mark of text", "MARK")]
    skip_rows: Annotated[int | None, Whole("lines of text to pass over", checked=False)]
    quotes: Annotated[
        bool, Switch('whether " encloses fields of text (default: yes)', negatable=True)
    ]
    skip_footer: Annotated[
        int | None, Whole("lines at the end of text to pass over", checked=False)
    ]
    comments: Annotated[
        bool | None, Switch("whether a line that starts with # or %% is a comment", negatable=True)
    ]
    types: Annotated[
        Mapping[Any, Any] | Sequence[str] | str | None,
        ColumnTypes("a column's type; repeat it for more", "COL=TYPE", repeats=True),
    ]
    na_values: Annotated[
        Iterable[Any] | str | float | None, Cells("the values that stand for a missing one", "A,B")
    ]
    reader: Annotated[
        Literal["arrow", "cudf"], Choice("what parses text and Parquet (default: arrow)")
    ]
    snapshot: Annotated[int | None, Whole("of a graph store (default: the newest)", checked=False)]
    raw_text: Annotated[bool, Switch("neither escape formulas in CSV nor undo that in text")]
    progress: Annotated[bool | Callable[[Any], None] | None, SwitchOrFunction()]


class GraphOptions(Options, total=False):
    """Keywords for any graph flow: `Options`, and those of import. `docs/graphs.md` has them."""

    undirected: Annotated[
        bool | None,
        Switch("each edge also runs the other way (default: if the input says so)", negatable=True),
    ]
    weight: Annotated[str | int | None, Name("the column of weights", "COL")]
    source_column: Annotated[
        str | int | None, Name("default: one named as a source, or the first", "COL")
    ]
    target_column: Annotated[
        str | int | None, Name("default: one named as a target, or the second", "COL")
    ]
    vertices: Annotated[object, Data("ids that are vertices, with an edge or without")]
    duplicates: Annotated[
        Literal["merge", "keep"] | None,
        Choice("repeated edges (default: merge; with --weight, keep)"),
    ]
