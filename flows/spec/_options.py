"""The options that flows share: those of all, and those that say how rows become edges."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from ._kinds import (
    Cells,
    Choice,
    ColumnTypes,
    Conditions,
    Data,
    Name,
    Names,
    Option,
    Size,
    Switch,
    SwitchOrFunction,
    Whole,
)

PathLike = str | os.PathLike[str]

WHERE = "device", "cluster", "workers", "memory", "gpu_memory", "scratch"  # a flow runs


class Options(TypedDict, total=False):
    """The keywords that any flow takes, beside its own.

    Parameters
    ----------
    overwrite : bool, default=False
        Replace `out` if it is a file, a Zarr store, or a folder of parts that outcore wrote.
    compression : {"none", "snappy", "zstd", "lz4", "gzip", "brotli"}, optional
        The codec of a Parquet or Arrow output. By default, Parquet has Snappy where it pays, and
        Arrow has none. Text is compressed if its name ends with `.gz` or `.zst`.
    part_size : int or str, optional
        The most that a file in a folder of parts holds, such as "1GiB". By default, 128 MiB.
    partition_by : str or list, optional
        Columns whose values name the folders of the parts, as in `day=2024-01-31/`.
    durable : bool, default=False
        Flush a new store to the disk before it appears. Other outputs always are.
    device : {"auto", "gpu", "cpu"}, default="auto"
        Where to compute. "auto" is the GPU if every worker has one.
    cluster : str, optional
        A Dask scheduler's address. By default, the current client's cluster, or else one that lasts
        as long as the call.
    workers : int, optional
        How many to use. A cluster that the call starts has one for each GPU, or one.
    memory, gpu_memory : int or str, optional
        Each worker's budget, in bytes or as text such as "8GiB". By default, half of its share of
        the free RAM, and four fifths of its share of the GPU's.
    scratch : path, optional
        A folder for temporary data. By default, beside `out`.
    progress : bool or callable, optional
        Whether to show progress bars, or a function that receives each `clusters.Progress`.
    snapshot : int, optional
        Which snapshot of a Graph store to read. By default, the newest.
    types : mapping, optional
        Columns' types, by Arrow's names for them, such as `{"zip": "string"}`.
    na_values : list, optional
        The values that stand for a missing one, in place of the usual spellings.
    where : str, pyarrow.compute.Expression or list, optional
        Read only the rows of a table, or of an AnnData by its `obs`, that meet these conditions,
        each "COL OP VALUE" or "COL is [not] null".
    layer : str, optional
        Which matrix of an AnnData to read, or which variable of a data set. By default, `X`.
    observations : str or int, optional
        The dimension of an array that holds the observations. The others are flattened, in order.
    reader : {"auto", "arrow", "cudf"}, default="auto"
        Whether cuDF decodes tables on the GPU. "auto" uses it where it is installed, and quicker.
    encoding : str, default="utf-8"
        The encoding of text input.
    header : bool, optional
        Whether text starts with column names. By default, this is inferred.
    delimiter, decimal : str, optional
        The marks between text's fields ("tab" and "space" will do) and in its numbers. By default,
        they are inferred.
    skip_rows, skip_footer : int, optional
        Lines to pass over at the start of text, and at its end.
    quotes : bool, default=True
        Whether double quotes enclose fields of text.
    comments : bool, optional
        Whether a line that starts with # or % is a comment.
    raw_text : bool, default=False
        Neither escape spreadsheet formulas in CSV output, nor undo that in text input.

    Examples
    --------
    >>> from outcore import flows
    >>> options = flows.Options(memory="64MiB", overwrite=True)
    >>> flows.sort([3, 1, 2], "sorted.npy", **options).to_numpy()
    array([1, 2, 3])
    """

    overwrite: Annotated[bool, Switch("replace OUT if it is a file, a Zarr store or our parts")]
    compression: Annotated[
        Literal["none", "snappy", "zstd", "lz4", "gzip", "brotli"] | None,
        Choice("the codec of a Parquet or Arrow output"),
    ]
    part_size: Annotated[
        int | str | None, Size("the most in a part of OUT/ (default: 128MiB)", "SIZE")
    ]
    partition_by: Annotated[
        str | Sequence[str] | None, Names("columns whose values name folders in OUT/", "COL")
    ]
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
    where: Annotated[
        object,
        Conditions("keep only these rows; repeat it for more", "'COL OP VALUE'", repeats=True),
    ]
    layer: Annotated[str | None, Name("an AnnData's layer, or a data set's variable", "NAME")]
    observations: Annotated[
        str | int | None, Name("the dimension of an array that holds them", "DIM")
    ]
    reader: Annotated[
        Literal["auto", "arrow", "cudf"],
        Choice("whether cuDF decodes tables on the GPU (default: where it is quicker)"),
    ]
    snapshot: Annotated[int | None, Whole("of a graph store (default: the newest)", checked=False)]
    raw_text: Annotated[bool, Switch("neither escape formulas in CSV nor undo that in text")]
    progress: Annotated[bool | Callable[[Any], None] | None, SwitchOrFunction()]


class GraphOptions(Options, total=False):
    """The keywords that any graph flow takes: `Options`, and these, which turn rows into edges.

    Parameters
    ----------
    undirected : bool, optional
        Whether each edge also runs the other way. By default, only if the input says so.
    weight : str or int, optional
        The column of weights. Without this, an edge list has none.
    source_column, target_column : str or int, optional
        The edges' ends. By default, the columns whose names say so, or else the first two.
    vertices : list or path, optional
        More ids, which need have no edge. A file has them in its first column.
    duplicates : {"merge", "keep"}, optional
        Whether a repeated edge counts once or each time. By default once, unless it has a weight.

    Examples
    --------
    >>> from outcore import flows
    >>> options = flows.GraphOptions(undirected=True, vertices=[9])
    >>> flows.import_graph([(1, 2), (2, 1)], **options)
    graph of 3 vertices and 1 edges
    """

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


class VertexOptions(GraphOptions, total=False):
    """The keywords of a flow whose result has a row for each vertex: `GraphOptions`, and this.

    Parameters
    ----------
    attributes : path or frame, optional
        A table to join on to the result. Its first column has the ids, and its others follow the
        result's. They are null for a vertex that it lacks.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> options = flows.VertexOptions(attributes=pa.table({"id": [2], "name": ["Bo"]}))
    >>> flows.components([(1, 2)], **options).to_arrow().to_pydict()
    {'vertex': [1, 2], 'component': [1, 1], 'name': [None, 'Bo']}
    """

    attributes: Annotated[
        object, Data("a table to join on to the result, by its first column", from_defaults=False)
    ]
