"""Which columns of a job's input are its edges, and which ids `--vertices` adds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked._blocks import suffix_of
from ....chunked._columns import Column
from ....chunked._errors import listing
from ....chunked._files import names_in
from ....chunked._heading import USUAL_ENDS, is_usual
from ....chunked._matrix import bands
from ....chunked._network import Network
from ....chunked._open import Dataset
from ....chunked._parquet import ParquetFiles
from ....chunked._sniffing import open_text
from ....chunked._sources import RowNumbers, Source
from ....chunked._table import Stacked
from ....chunked._text import TextFile
from ....chunked._text_options import TextOptions
from ....chunked._types import is_number, is_text, storage_of
from ....chunked._views import ColumnOf
from ..._job import Job
from ..._reading import as_table, columns_named, data_columns
from .._options import GraphOptions
from ._doubts import heed_remarks, settle_header
from ._edges import INT64, Checked, Edges
from ._labels import code_labels


def edges_of(
    job: Job, rules: GraphOptions, scratch: Path, labels_at: Path, as_text: bool = False
) -> Edges:
    """Text ids, or any `as_text`, are given numbers and written to `labels_at`."""
    names, weight, named = _pick_columns(job, rules)
    data, names, doubted = (job.input, names, ()) if named else settle_header(job, names)
    if isinstance(data, TextFile):
        heed_remarks(job, data, bool(rules.get("undirected")))
    by_name = _columns(job, job.name, data, names, weight, scratch / "input")
    ends, weights = [by_name[name] for name in names], by_name[weight] if weight else None
    for column in by_name.values():
        _refuse_nulls(job.name, "edge", column, "weight" if column is weights else "id")
    text = as_text or any(column.offsets for column in ends)
    vertices = rules.get("vertices")
    if vertices is None and _is_graphalytics(data) and not (vertices := vertex_file(data)):
        job.notice(f"{job.name} has no .v file beside it, so any isolated vertices are missing.")
    declared = _declared(job, vertices, Network.of(data.schema), text, scratch)

    labels, id_columns = None, [*ends, declared] if declared else ends
    text = text or any(column.offsets for column in id_columns)
    if text and any(column.rows for column in id_columns):
        id_columns = [
            c
            if c.offsets or c.values.dtype.kind != "f"
            else Column.of("", Checked(c.values, job.name))
            for c in id_columns
        ]
        id_columns, labels = code_labels(job, id_columns, doubted, scratch / "codes", labels_at)
    sources = [Checked.of(column.values, job.name) for column in id_columns]
    narrow = np.result_type(*(source.dtype for source in sources))
    dtype = narrow if narrow.itemsize == 4 else INT64
    if isinstance(data, Matrix) and not labels:  # its two columns can be read in one go
        table = Checked.of(data._values, job.name)
        source, target = map(data.schema.names.index, names)
    else:
        table, source, target = Stacked(tuple(Column.of("", s) for s in sources[:2]), dtype), 0, 1
    extra = sources[2] if declared else None
    named = tuple(names), tuple(data_columns(data))
    return Edges(job.name, table, (source, target), dtype, extra, weights, labels, *named)


def _pick_columns(job: Job, rules: GraphOptions) -> tuple[list[str], str | None, bool]:
    """The two columns of ids, that of weights, and whether the user named any."""
    data = job.input
    if isinstance(data, Graph):
        raise InputError(f"{job.name} is a graph already.")
    if isinstance(data, Matrix) and (len(data.shape) == 3 or data.dtype.kind == "c"):
        raise InputError(f"{job.name} is not an edge list: it holds {data.dtype} in {data.shape}.")
    source, target, weight = (
        None if (name := rules.get(key)) is None else _one_column(job, name, key)
        for key in ("source_column", "target_column", "weight")
    )
    unnamed = source is None and target is None
    if isinstance(data, Matrix) and unnamed and weight is None and data.shape[1] != 2:
        raise InputError(
            f"{job.name} has shape {data.shape}, and an edge list has shape (edges, 2). Reshape "
            "it, or pick columns with --source-column, --target-column and --weight."
        )
    index = data.index if isinstance(data, ParquetFiles) else ()
    if unnamed and len(levels := [n for n in index if not n.startswith("__index_level")]) > 1:
        raise InputError(
            f"{job.name} has the index {listing(levels)}, which may be its edges' ends. Name the "
            "ends with --source-column and --target-column."
        )
    others = (name for name in data_columns(data) if name not in (source, target, weight))
    names = [next(others, None) if name is None else name for name in (source, target)]
    if None in names or len({*names, weight}) < 3:
        text = " Check --delimiter and --skip-rows." * isinstance(data, TextFile)
        beside = ", beside its weights" * (weight is not None)
        raise InputError(
            f"an edge list needs two columns, a source and a target{beside}; {job.name} has "
            f"{listing(data_columns(data))}.{text}"
        )
    names, known = [str(name) for name in names], [name.lower() for name in data.schema.names]
    usual = next((pair for pair in USUAL_ENDS if set(pair) <= set(known)), None)
    if unnamed and usual and usual != [name.lower() for name in names]:
        job.notice(
            f"{job.name}: edges run from {names[0]!r} to {names[1]!r}, its first two columns. "
            "--source-column and --target-column pick others."
        )
    return names, weight, not unnamed or weight is not None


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


def _one_column(job: Job, name: object, key: str) -> str:
    return columns_named(job, [name], "--" + key.replace("_", "-"))[0]


def _columns(
    job: Job, name: str, data: Dataset, ids: list[str], weight: str | None, scratch: Path
) -> dict[str, Column]:
    assert not isinstance(data, Graph)
    numbers = [] if weight is None else [weight]
    if isinstance(data, TextFile):
        data = data.select_typed(numbers, ids)
    for field in map(data.schema.field, ids):
        kind = storage_of(field)[0]
        floats_will_do = isinstance(data, Matrix) and numbers and pa.types.is_floating(kind)
        if not (pa.types.is_integer(kind) or is_text(field.type) or floats_will_do):
            raise InputError(
                f"{name} has {field.type} in column {field.name!r}, and vertex ids must be "
                "integers or text."
            )
    for field in map(data.schema.field, numbers):
        if not is_number(field.type):
            raise InputError(f"--weight: {name} has {field.type} in {field.name!r}, not numbers.")

    if isinstance(data, Matrix):
        places = {each: data.schema.names.index(each) for each in ids + numbers}
        return {each: Column.of(each, ColumnOf(data._values, n)) for each, n in places.items()}
    if not isinstance(data, Table):
        stream = data if isinstance(data, TextFile) else data.select(ids + numbers)
        data = as_table(job, stream, scratch)
    return {column.name: column for column in data._columns if column.name in ids + numbers}


def _declared(
    job: Job, vertices: object, network: Network | None, text: bool, scratch: Path
) -> Column | None:
    if network and vertices is not None:
        raise InputError(f"--vertices: {job.name} lists its own vertices.")
    vertices = network.vertices if network else vertices
    if isinstance(vertices, range) and vertices.step == 1 and vertices:
        return Column.of("vertex", RowNumbers((len(vertices),), vertices.start))
    if isinstance(vertices, range | set | frozenset):
        vertices = list(vertices)
    if vertices is None or (isinstance(vertices, list | tuple) and not vertices):
        return None
    options = TextOptions(job.text.encoding, spaces=not text)
    data, name = job.open_second(vertices, options)
    if isinstance(data, Graph):
        raise InputError(f"--vertices: {name} is a graph. Give a list of ids.")
    if isinstance(data, TextFile) and len(data.names) == 1 and data.guessed:
        data = open_text(data.paths, replace(options, header=is_usual(data.names)))
    first = (data_columns(data) or data.schema.names)[0]
    column = _columns(job, name, data, [first], None, scratch / "vertices")[first]
    _refuse_nulls(name, "vertex", column, "id")
    return replace(column, name="vertex")


def _refuse_nulls(name: str, row_is: str, column: Column, what: str) -> None:
    if column.validity and (row := _first_null(column.validity)) is not None:
        raise InputError(
            f"{name}: {row_is} {row + 1:,} has no {what} in column {column.name!r} (it is empty "
            "or NaN). Fill it in, or remove the row."
        )


def _first_null(validity: Source) -> int | None:
    row = 0
    for band in bands(validity, 1 << 18):
        if not band.all():
            return row + int(band.argmin())
        row += len(band)
    return None
