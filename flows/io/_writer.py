"""The last stage of a flow whose output is not Zarr: the store's rows, in order, to a file."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ...chunked import Graph, Matrix, Table
from ...chunked.arrays import checksum_of, spans, staging_bytes, write_npy
from ...chunked.columns import array_layout, to_array
from ...chunked.formats.parquet import write_parquet
from ...chunked.formats.text import CsvStyle, write_csv
from ...chunked.fs import PARTS, is_remote, replacing, sync
from ...chunked.stores import Network, bands, matrix_source, table_columns
from ...chunked.stores.graph import ADDED_BYTES, in_edges, vertex_index
from ...clusters.executor import Workspace
from ..core import Context, Extent, WritePlan, Written

Rows = TypeVar("Rows", np.ndarray, pa.RecordBatch)


def extent_of(data: Matrix | Table | Graph) -> Extent:
    if isinstance(data, Matrix):
        rows, columns = matrix_source(data).shape
        nbytes = rows * columns * data.dtype.itemsize
        return Extent(rows, columns, nbytes, matrix_source(data).overhead, matrix=True)
    if isinstance(data, Graph):
        edges = in_edges(data)
        held = 8 * data.vertices + 2 * max(map(edges.size, edges.partitions), default=0)
        held += ADDED_BYTES * vertex_index(data).added
        if vertex_index(data).labels:
            held += 8 * data.vertices + vertex_index(data).column.values.shape[0]
        columns = len(data.schema)
        return Extent(
            data.edges, columns, 8 * columns * data.edges, lambda _: held, divisible=False
        )
    arrays = [array for column in table_columns(data) for array in column.arrays.values()]
    nbytes = sum(array.shape[0] * array.dtype.itemsize for array in arrays)
    return Extent(
        data.rows, len(table_columns(data)), nbytes, lambda n: max(a.overhead(n) for a in arrays)
    )


def admit_writing(context: Context, data: Matrix | Table | Graph) -> None:
    """Plan to write data that exists already in the output's format, which is not Zarr."""
    if context.format != ".npy":
        _ = data.schema  # refuses complex numbers before any work
    elif not isinstance(data, Matrix):
        npy_layout(data)  # refuses text before any work
    context.admit_result(extent_of(data))


def write_output(
    context: Context, plan: WritePlan, data: Matrix | Table | Graph, style: CsvStyle
) -> Path:
    """Write `data` in the plan's format. Returns the file or folder to commit."""
    name = f"write-{plan.part_rows}-{plan.threads}"
    path = context.folders.files / name / f"output{plan.format.strip('/')}"
    units = _writing_units(plan, data, path, style)
    files = [file for unit in context.run(plan.stages[0], units, name) for file in unit]
    context.check_built(path, lambda: files)
    for message in _notices_of(data, plan.format, any(file.escaped for file in files)):
        context.notice(message)
    return path


def _writing_units(
    plan: WritePlan, data: Matrix | Table | Graph, path: Path, style: CsvStyle
) -> list[Callable[[Workspace], list[Written]]]:
    if plan.format != PARTS:
        return [partial(_at_once, [partial(_write, plan, data, None, path, style)])]
    parts = [range(*span) for span in spans(0, data.rows, plan.part_rows)]
    digits = max(5, len(str(len(parts))))
    writers = [
        partial(_write, plan, data, rows, path / f"part-{index:0{digits}}.parquet", style)
        for index, rows in enumerate(parts if len(parts) > 1 else [None])
    ]
    return [partial(_at_once, writers[a:b]) for a, b in spans(0, len(writers), plan.threads)]


def _notices_of(data: object, format: str, escaped: bool) -> Iterator[str]:
    """How the written file differs from the store."""
    network = isinstance(data, Table) and Network.of(data.schema)
    if network and network.undirected and format in (".csv", ".npy"):
        yield (
            f"a {format} file does not record that these edges are undirected, or the vertices "
            "that have none. For a graph flow, write .zarr or .parquet."
        )
    if escaped:
        yield (
            "text that a spreadsheet would run as a formula has a ' in front in the CSV. "
            "--raw-text writes it as it is."
        )


def _at_once(writers: Iterable[Callable[[Workspace], Written]], space: Workspace) -> list[Written]:
    if len(writers := list(writers)) == 1:  # a new thread would keep memory of its own
        return [writers[0](space)]
    return list(space.pipeline.map(lambda write, _: write(space), writers))


def _write(
    plan: WritePlan,
    data: Matrix | Table | Graph,
    rows: range | None,
    path: Path,
    style: CsvStyle,
    space: Workspace,
) -> Written:
    def batches() -> Iterator[pa.RecordBatch]:
        if rows is None or isinstance(data, Graph):
            return counted(data.batches(plan.batch_bytes), data.rows, space)
        return counted(data.batches(plan.batch_bytes, rows), len(rows), space)

    escaped = False
    with replacing(path) as draft:
        if plan.format == ".csv":
            escaped = write_csv(draft, data.schema, batches(), style)
        elif plan.format != ".npy":
            write_parquet(draft, data.schema, batches())
        elif isinstance(data, Matrix):
            values = counted(bands(matrix_source(data), plan.batch_bytes), data.rows, space)
            write_npy(draft, data.shape, data.dtype, values)
        else:
            row, dtype = npy_layout(data)
            arrays = (to_array(batch, row, dtype) for batch in batches())
            write_npy(draft, (data.rows, *row), dtype, arrays)
        with ThreadPoolExecutor(1) as thread:  # the checksum is found while the disk is busy
            flushed = None if is_remote(path) else thread.submit(sync, draft)
            checksum = checksum_of(draft, np.empty(staging_bytes(plan.batch_bytes), np.uint8))
        if flushed:
            flushed.result()
        return Written(path, draft.stat().st_size, checksum, escaped)


def npy_layout(data: Table | Graph) -> tuple[tuple[int, ...], np.dtype]:
    columns = table_columns(data) if isinstance(data, Table) else ()
    return array_layout(data.schema, {column.name for column in columns if column.validity})


def counted(batches: Iterable[Rows], rows: int | None, space: Workspace) -> Iterator[Rows]:
    """Pass batches on, reporting progress."""
    done = 0
    for batch in batches:
        space.progress(done / rows if rows else 0, f"{done:,} rows", holding=batch.nbytes)
        yield batch
        space.gauges.count("write", batch.nbytes)
        done += len(batch)
