"""Which columns of a job's input are its edges, and which ids `--vertices` adds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.arrays import ColumnOf, RowNumbers, Source
from ....chunked.columns import AsFloats, Column, index_columns, is_number, is_text, value_type
from ....chunked.errors import listing
from ....chunked.formats import Dataset, Stream
from ....chunked.formats.text import TextFile, suffix_of
from ....chunked.fs import names_in
from ....chunked.stores import Network, Stacked, bands, matrix_source, table_columns
from ....chunked.stores.graph import id_type_of, vertex_index
from ...core import Context, Input
from ...io import as_table, column_names, columns_named, data_columns
from ...spec import GraphOptions
from ..ids import id_type
from ._codes import Translated
from ._doubts import doubt_ends, doubt_pair
from ._edges import INT64, CheckedIds, Edges
from ._ends import NAME_THE_ENDS, ends_by_name, other_end
from ._header import settle_header
from ._labels import InvalidIds, check_labels
from ._listings import as_spelled, open_listing
from ._pieces import EdgeList
from ._reader import null_error, read_edges, with_first_types
from ._remarks import refuse_counts, refuse_shared_ids

# Not `NA`, which is also Namibia, North America and sodium.
_MISSING_IDS = "", "NULL", "null", "\\N", "<NA>", "#N/A", "N/A", "NaN", "nan", "None"


def edges_of(
    context: Context,
    input: Input,
    rules: GraphOptions,
    scratch: Path,
    graph: Graph | None = None,
) -> Edges:
    """Edges that are to update a `graph` have ids of its type, unless that is int64."""
    if isinstance(input.data, Graph):
        raise InputError(f"{input.name} is a graph already.")
    given = [rules.get(key) is not None for key in ("source_column", "target_column", "weight")]
    data, doubted = (input.data, ()) if any(given) else settle_header(input)
    if data is not input.data:
        input = replace(input, data=data)
    names, weight = _pick_columns(context, input, rules)
    vertices, network = rules.get("vertices"), Network.of(data.schema)
    if vertices is None and _is_graphalytics(data):
        vertices = vertex_file(data)
        if vertices is None and not any(given[:2]):
            raise InputError(
                f"{input.name} has no .v file beside it, to list the vertices that have no edge. "
                "Give them with --vertices or, if there are none, name its --source-column and "
                "--target-column."
            )
    known = id_type_of(graph) if graph and vertex_index(graph).labels else None
    edges, attempts = id_columns(input.name, data, names, weight, known), count()
    while not isinstance(edges, Edges):  # text is read again if its ids turn out to be words
        data = edges
        kind = known or id_type([data.schema.field(name).type for name in names]) or pa.int64()
        folder = scratch / f"vertices-{next(attempts)}"
        declared = _declared(context, input, vertices, network, kind, folder)
        if declared and not known:
            kind = id_type([kind, declared.arrow_field.type]) or kind
        listed = EdgeList(input.name, data, tuple(names), weight, declared, kind)
        edges = _opened(context, input, listed, scratch / "codes")
    for notice in data.notices if isinstance(data, TextFile) else ():
        context.notice(notice)
    edges = replace(edges, named=tuple(names), among=tuple(data_columns(input.data)))
    if edges.labels and is_text(edges.labels.type):
        refused = InvalidIds(doubted, _missing_ids(input, network, graph))
        check_labels(context, input, edges.labels, refused)
    refuse_counts(context, input, edges)
    refuse_shared_ids(context, input, edges)
    return edges


def _opened(context: Context, input: Input, listed: EdgeList, folder: Path) -> Edges | TextFile:
    """Or else the text to read instead, if its ids turn out to be words."""
    data, declared = listed.data, listed.declared
    kinds = [data.schema.field(name).type for name in listed.ends]
    kinds += [declared.type] if declared else []
    if not isinstance(data, Stream) and listed.kind == pa.int64() and pa.uint64() not in kinds:
        return _in_place(context, input, data, listed)
    while isinstance(read := read_edges(context, listed, folder), EdgeList):
        if isinstance(read.data, TextFile) and read.data is not data:
            return read.data
        listed = read

    (coded, weights), labels = read, None
    if listed.kind != pa.int64() and coded.census.ids.rows:
        stored = coded.census.ids.type == listed.kind
        labels = replace(coded.census.ids, declared=None if stored else listed.kind)
    translation = coded.as_places() if labels else coded.as_ids()
    table = Translated(coded.ends, translation)
    extra = declared and ColumnOf(Translated(coded.declared, translation), 0)
    edges = Edges(input.name, table, (0, 1), translation.dtype, extra, weights, labels)
    return replace(edges, held=translation.held, coded=coded)


def _in_place(context: Context, input: Input, data: Table | Matrix, listed: EdgeList) -> Edges:
    """Integers that can be read in any order are read where they are."""
    columns = [_column(data, name) for name in listed.ends]
    weights = _column(data, listed.weight) if listed.weight else None
    if not (context.planning and input.saved):  # or else the values are not there yet
        for column in filter(None, [*columns, weights]):
            _refuse_nulls(input.name, "edge", column, "weight" if column is weights else "id")
    if weights and weights.offsets:
        weights = Column.of(weights.name, AsFloats(weights))
    columns += [listed.declared] if listed.declared else []
    sources = [CheckedIds.of(column.values, input.name) for column in columns]
    narrow = np.result_type(*(source.dtype for source in sources))
    dtype = narrow if narrow.itemsize == 4 else INT64
    if isinstance(data, Matrix) and not data._gaps:  # both columns in one read
        table = CheckedIds.of(matrix_source(data), input.name)
        source, target = map(data.schema.names.index, listed.ends)
    else:
        table, source, target = Stacked(tuple(Column.of("", s) for s in sources[:2]), dtype), 0, 1
    extra = sources[2] if listed.declared else None
    return Edges(input.name, table, (source, target), dtype, extra, weights)


def _column(data: Table | Matrix, name: str) -> Column:
    if isinstance(data, Matrix):
        return Column.of(name, ColumnOf(matrix_source(data), data.schema.names.index(name)))
    return next(column for column in table_columns(data) if column.name == name)


def _missing_ids(input: Input, network: Network | None, graph: Graph | None) -> Sequence[str]:
    """Unless the user lists them, none is a vertex that the input declares or the graph has."""
    if input.text.na_values is not None:
        return input.text.na_values
    if network:
        return ()
    if not (graph and is_text(id_type_of(graph))):
        return _MISSING_IDS
    numbers = vertex_index(graph).numbers_of(
        pa.array(_MISSING_IDS, vertex_index(graph).column.type)
    )
    return [id for id, number in zip(_MISSING_IDS, numbers, strict=True) if number < 0]


def _pick_columns(
    context: Context, input: Input, rules: GraphOptions
) -> tuple[list[str], str | None]:
    """The two columns of ids, and that of weights."""
    data = input.data
    if isinstance(data, Matrix) and (len(data.shape) == 3 or data.dtype.kind == "c"):
        raise InputError(
            f"{input.name} is not an edge list: it holds {data.dtype} in {data.shape}."
        )
    source, target, weight = (
        None if (name := rules.get(key)) is None else _one_column(input, name, key)
        for key in ("source_column", "target_column", "weight")
    )
    columns = [name for name in data_columns(data) if name != weight]
    every = [name for name in column_names(data) if name != weight]  # an index may hold an end
    if source is None and target is None:
        ends = _unnamed_ends(context, input, columns, every, weight)
    elif source is None or target is None:
        named = str(target if source is None else source)
        if (other := other_end(every, named, is_source=target is None)) is None:
            doubt_ends(context, input, columns, named)
            other = next((name for name in columns if name != named), named)
        ends = [other, named] if source is None else [named, other]
    else:
        ends = [source, target]
    if len({*ends, weight}) < 3:
        text = " Check --delimiter and --skip-rows." if isinstance(data, TextFile) else ""
        beside = "" if weight is None else ", beside its weights"
        raise InputError(
            f"an edge list needs two columns, a source and a target{beside}; {input.name} has "
            f"{listing(data_columns(data))}.{text}"
        )
    return ends, weight


def _unnamed_ends(
    context: Context, input: Input, columns: list[str], every: list[str], weight: str | None
) -> list[str]:
    """Those whose names say so, or else the first two of `columns`."""
    data = input.data
    if pair := ends_by_name(input.name, every, columns[:2]):
        doubt_pair(context, input, pair, columns)
        return [pair.source, pair.target]
    if isinstance(data, Matrix) and weight is None and data.shape[1] != 2:
        raise InputError(
            f"{input.name} has shape {data.shape}, and an edge list has shape (edges, 2). Reshape "
            "it, or pick columns with --source-column, --target-column and --weight."
        )
    index = () if isinstance(data, Matrix) else index_columns(data.schema)
    levels = [name for name in index if not name.startswith("__index_level")]
    if len(levels) > 1:
        raise InputError(
            f"{input.name} has the index {listing(levels)}, which may be its edges' ends. "
            f"{NAME_THE_ENDS}"
        )
    doubt_ends(context, input, columns, None)
    return columns[:2]


def vertex_file(data: Dataset) -> Path | None:
    """Graphalytics lists the vertices of NAME.e in NAME.v."""
    if not isinstance(data, TextFile) or not _is_graphalytics(data):
        return None
    (path,) = data.paths
    stem = path.name[: path.name.lower().rindex(".e")]
    names = (name for name in sorted(names_in(path.parent)) if name.startswith(stem))
    beside = (path.with_name(name) for name in names if name[len(stem) :][:2].lower() == ".v")
    return next((each for each in beside if suffix_of(each) == ".v"), None)


def _is_graphalytics(data: Dataset) -> bool:
    return isinstance(data, TextFile) and len(data.paths) == 1 and suffix_of(data.paths[0]) == ".e"


def _one_column(input: Input, name: object, key: str) -> str:
    return columns_named(input, [name], "--" + key.replace("_", "-"))[0]


def id_columns(
    name: str, data: Dataset, ids: list[str], weight: str | None, known: pa.DataType | None
) -> Stream | Table | Matrix:
    """The data with these columns, whose types are checked. The ids' type may be `known`."""
    assert not isinstance(data, Graph)
    numbers = [] if weight is None else [weight]
    if isinstance(data, TextFile):
        data = data.select_typed(numbers, ids)
        if known and known != pa.int64() and not is_text(known):
            data = as_spelled(data)
    for field in map(data.schema.field, ids):
        floats_will_do = isinstance(data, Matrix) and numbers and pa.types.is_floating(field.type)
        if not (id_type([field.type]) or floats_will_do):
            hint = f" {NAME_THE_ENDS}" if len(ids) == 2 and len(data.schema) > 2 else ""
            raise InputError(
                f"{name} has {field.type} in column {field.name!r}, and vertex ids must be "
                f"integers, text, binary or UUIDs.{hint}"
            )
    for field in map(data.schema.field, numbers):
        if not (is_number(field.type) or pa.types.is_decimal(value_type(field.type))):
            raise InputError(f"--weight: {name} has {field.type} in {field.name!r}, not numbers.")

    if isinstance(data, Table):
        return Table(
            tuple(column for column in table_columns(data) if column.name in ids + numbers)
        )
    if isinstance(data, TextFile):
        return with_first_types(data)
    return data if isinstance(data, Matrix) else data.select(ids + numbers)


def _declared(
    context: Context,
    input: Input,
    vertices: object,
    network: Network | None,
    kind: pa.DataType,
    scratch: Path,
) -> Column | None:
    if network and vertices is not None:
        raise InputError(f"--vertices: {input.name} lists its own vertices.")
    vertices = network.vertices if network else vertices
    if isinstance(vertices, range) and vertices.step == 1 and vertices:
        return Column.of("vertex", RowNumbers((len(vertices),), vertices.start))
    if isinstance(vertices, range | set | frozenset):
        vertices = list(vertices)
    if vertices is None or (isinstance(vertices, list | tuple) and not vertices):
        return None
    spaces = not is_text(kind)
    data, name, first, _ = open_listing(context, vertices, "--vertices", input.text, spaces)
    data = id_columns(name, data, [first], None, kind)
    column = _column(as_table(context, data, scratch) if isinstance(data, Stream) else data, first)
    _refuse_nulls(name, "vertex", column, "id")
    return replace(column, name="vertex")


def _refuse_nulls(name: str, row_is: str, column: Column, what: str) -> None:
    if column.validity and (row := _first_null(column.validity)) is not None:
        raise null_error(name, row_is, row, what, column.name)


def _first_null(validity: Source) -> int | None:
    row = 0
    for band in bands(validity, 1 << 18):
        if not band.all():
            return row + int(band.argmin())
        row += len(band)
    return None
