"""The last stages of a flow whose output is not Zarr: its rows, in order, to a file or to parts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ...chunked import Graph, Matrix, Table
from ...chunked.arrays import checksum_of, spans, staging_bytes, write_npy
from ...chunked.columns import Categories, array_layout, to_array
from ...chunked.formats import Written, in_order, read_ahead
from ...chunked.formats.text import CsvStyle
from ...chunked.fs import files_under, is_remote, replacing, sync
from ...chunked.stores import Network, bands, matrix_source, table_columns
from ...chunked.stores.graph import ADDED_BYTES, in_edges, vertex_index
from ...clusters.executor import Workspace
from ..core import Context, Encoding, Extent, WritePlan, plan_joining
from ._table_writer import TableTarget

Rows = TypeVar("Rows", np.ndarray, pa.RecordBatch)

_COPY_SPAN = 64 << 20  # bytes for a thread at a time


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


def check_writable(context: Context, schema: pa.Schema) -> None:
    """Refuse, before any work, a result whose columns the output cannot hold or be parted by."""
    if context.format == ".npy":
        array_layout(schema, ())
    elif context.format != ".zarr":
        context.output.file_format(schema, CsvStyle())


def admit_writing(context: Context, data: Matrix | Table | Graph) -> None:
    """Plan to write data that exists already in the output's format, which is not Zarr."""
    if context.format != ".npy" or not isinstance(data, Matrix):
        check_writable(context, data.schema)
    context.admit_result(extent_of(data))


def table_target(
    context: Context,
    schema: pa.Schema,
    style: CsvStyle,
    units: int,
    sorted_by: Sequence[tuple[str, bool]] = (),
    categories: Mapping[str, Categories | None] | None = None,
) -> TableTarget:
    """Where a stage's units write the output, in any format but Zarr and `.npy`."""
    _notice_lost_network(context, schema)
    format = context.output.file_format(schema, style, sorted_by, categories)
    return TableTarget(_output_path(context, units), format, context.output, units)


def _notice_lost_network(context: Context, schema: pa.Schema) -> None:
    network = Network.of(schema)
    if network and network.undirected and context.format in (".csv", ".jsonl", ".npy"):
        context.notice(
            f"a {context.format} file does not record that these edges are undirected, or the "
            "vertices that have none. For a graph flow, write .zarr or .parquet."
        )


def _output_path(context: Context, units: int) -> Path:
    return context.folders.files / f"write-{units}" / f"output{context.format.strip('/')}"


def finish_target(context: Context, target: TableTarget, units: Sequence[list[Written]]) -> Path:
    """The file or folder to commit, given what each unit's writer has `written`."""
    files = [file for unit in units for file in unit]
    if target.needs_joining or (not files and target.units != 1):
        plan = context.admit(partial(plan_joining, files), pin=False, last=True)
        name = f"join-{target.units}"
        files = context.run(plan.stages[0], [partial(_join, target, files, plan.encoding)], name)
    if context.disturbed and target.path.is_dir():  # an earlier attempt may have made more parts
        for stale in set(files_under(target.path)) - {file.path for file in files}:
            stale.unlink()
    context.check_built(target.path, lambda: files)
    if any(file.escaped for file in files):
        context.notice(
            "text that a spreadsheet would run as a formula has a ' in front in the CSV. "
            "--raw-text writes it as it is."
        )
    return target.path


def _join(
    target: TableTarget, parts: Sequence[Written], encoding: Encoding, space: Workspace
) -> Written:
    """One file of all the units' blocks."""
    file = replace(target, units=1).new_file(0, "", 0)
    try:
        copies = [
            partial(place.copy, part, range(*span), encoding.batch_bytes)
            for part, place in zip(parts, map(file.place_of_all, parts), strict=True)
            for span in spans(0, part.chunk_bytes, _COPY_SPAN)
        ]
        for done, _ in enumerate(in_order(lambda copy: copy(), copies, encoding.threads)):
            space.progress(done / len(copies))
        return file.close()
    finally:
        file.discard()


def write_output(
    context: Context, plan: WritePlan, data: Matrix | Table | Graph, style: CsvStyle
) -> Path:
    """Write `data` in the output's format. Returns the file or folder to commit."""
    stage = plan.stages[0]
    name = f"write-{stage.units}"
    if context.format == ".npy":
        if isinstance(data, Table):
            _notice_lost_network(context, data.schema)
        path = _output_path(context, 1)
        files = context.run(stage, [partial(_write_npy, data, path, plan.batch_bytes)], name)
        context.check_built(path, lambda: files)
        return path
    columns = table_columns(data) if isinstance(data, Table) else ()
    categories = {column.name: column.categories for column in columns}
    target = table_target(context, data.schema, style, stage.units, (), categories)
    step = max(1, plan.batch_bytes * data.rows // max(1, extent_of(data).nbytes))
    cuts = [data.rows * unit // stage.units for unit in range(stage.units + 1)]
    units = [
        partial(_write_rows, data, rows, step, target, unit, plan.encoding)
        for unit, rows in enumerate(map(range, cuts, cuts[1:]))
    ]
    return finish_target(context, target, context.run(stage, units, name))


def _write_rows(
    data: Matrix | Table | Graph,
    rows: range,
    step: int,
    target: TableTarget,
    unit: int,
    encoding: Encoding,
    space: Workspace,
) -> list[Written]:
    nbytes = encoding.batch_bytes
    with target.writer(unit, encoding, space) as writer:
        if isinstance(data, Graph):  # whose edges come only in order
            for batch in counted(data.batches(nbytes), data.rows, space):
                writer.write(batch)
        else:
            for span in _spans(data, rows, step, nbytes):
                done = span.start - rows.start
                space.progress(done / len(rows), f"{done:,} rows")
                writer.write_later(partial(_read, data, span))
    return writer.written


def _spans(data: Matrix | Table, rows: range, step: int, nbytes: int) -> Iterator[range]:
    """Ranges of `step` rows, or fewer where their text is much longer than is usual."""
    columns = [c for c in table_columns(data) if c.offsets] if isinstance(data, Table) else []
    start = rows.start
    while start < rows.stop:
        stop = min(rows.stop, start + step)
        while stop > start + 1 and 2 * sum(c.text_bytes(start, stop) for c in columns) > 3 * nbytes:
            stop = (start + stop) // 2
        yield range(start, stop)
        start = stop


def _read(data: Matrix | Table, rows: range) -> pa.Table:
    return pa.Table.from_batches(list(data.batches(1 << 62, rows)))


def _write_npy(data: Matrix | Table | Graph, path: Path, nbytes: int, space: Workspace) -> Written:
    with replacing(path) as draft:
        if isinstance(data, Matrix):
            values = read_ahead([partial(bands, matrix_source(data))], 2, 2 * nbytes)
            write_npy(draft, data.shape, data.dtype, counted(values, data.rows, space))
        else:
            row, dtype = npy_layout(data)
            batches = counted(data.batches(nbytes), data.rows, space)
            write_npy(draft, (data.rows, *row), dtype, (to_array(b, row, dtype) for b in batches))
        with ThreadPoolExecutor(1) as thread:  # the checksum is found while the disk is busy
            flushed = None if is_remote(path) else thread.submit(sync, draft)
            checksum = checksum_of(draft, np.empty(staging_bytes(nbytes), np.uint8))
        if flushed:
            flushed.result()
        return Written(path, draft.stat().st_size, checksum)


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
