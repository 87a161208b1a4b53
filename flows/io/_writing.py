"""The last stage of a flow whose output is not Zarr: the store's rows, in order, to a file."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ...chunked import Graph, Matrix, Table
from ...chunked.arrays import ceil_div, checksum_of, spans, staging_bytes, write_npy
from ...chunked.columns import array_layout, to_array
from ...chunked.errors import lost_work
from ...chunked.formats.parquet import write_parquet
from ...chunked.formats.text import CsvStyle, write_csv
from ...chunked.fs import PARTS, is_remote, replacing, sync
from ...chunked.stores import Network, bands
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage

Rows = TypeVar("Rows", np.ndarray, pa.RecordBatch)

COPIES = 12  # of one batch, at the worst: read, transposed, as text, and in the writer's buffers
_BATCH_BYTES = 16 << 20
_PART_BYTES = 512 << 20
_COLUMN_BYTES = 4 << 10  # PyArrow's objects for a column of a batch
_FOOTER_BYTES = 2 << 10  # what a Parquet writer keeps for each column of each row group


@dataclass(frozen=True)
class Extent:
    """The size of what is to be written, and the memory that reading it takes."""

    rows: int
    columns: int
    nbytes: int
    overhead: Callable[[int], int] = staging_bytes
    divisible: bool = True  # whether a range of rows can be read alone
    matrix: bool = False


@dataclass(frozen=True)
class WritePlan:
    format: str
    batch_bytes: int
    part_rows: int
    threads: int  # of a worker, each of which writes a part
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class Written:
    """A finished file. To an audit, it is an array of one chunk."""

    path: Path
    chunk_bytes: int  # its size
    checksum: int
    escaped: bool  # whether any text had to be
    indices = ((0, 0),)

    def check(self, index: tuple[int, int], room: np.ndarray) -> None:
        whole = self.path.is_file() and self.path.stat().st_size == self.chunk_bytes
        if not whole or checksum_of(self.path, room) != self.checksum:
            raise lost_work(self.path)


def plan_writing(budget: Budget, format: str, extent: Extent) -> WritePlan | None:
    as_columns = format != ".npy" or not extent.matrix
    loose = _COLUMN_BYTES * extent.columns * as_columns
    batch = min(_BATCH_BYTES, (budget.host_room - loose) // (2 * COPIES), extent.nbytes)
    batch = max(batch, 8 * extent.columns, 1)
    loose += COPIES * batch + extent.overhead(batch)
    parts = threads = 1
    if format == PARTS and extent.divisible:
        threads = max(
            1, min(budget.threads, 16, budget.host_room // (2 * loose), extent.nbytes >> 24)
        )
        at_once = max(1, min(budget.workers * threads, extent.nbytes >> 20))
        parts = ceil_div(max(1, extent.nbytes), _PART_BYTES * at_once) * at_once
    part_rows = max(1, ceil_div(extent.rows, parts))
    if format in (PARTS, ".parquet"):
        loose += _FOOTER_BYTES * extent.columns * ceil_div(8 * extent.columns * part_rows, batch)
    name = {PARTS: "parts", ".zarr": "table"}.get(format, format[1:])
    units = max(1, ceil_div(extent.rows, part_rows * threads))
    buffers = Buffers(inbound=Ring(threads, 0), loose=threads * loose)
    stage = Stage(f"write {name}", units, buffers, extent.nbytes, extent.nbytes)
    return WritePlan(format, batch, part_rows, threads, (stage,)) if budget.holds(buffers) else None


def writing_units(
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


def notices_of(data: object, format: str, escaped: bool) -> Iterator[str]:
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
            values = counted(bands(data._values, plan.batch_bytes), data.rows, space)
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
    columns = data._columns if isinstance(data, Table) else ()
    return array_layout(data.schema, {column.name for column in columns if column.validity})


def counted(batches: Iterable[Rows], rows: int | None, space: Workspace) -> Iterator[Rows]:
    """Pass batches on, reporting progress."""
    done = 0
    for batch in batches:
        space.progress(done / rows if rows else 0, f"{done:,} rows", holding=batch.nbytes)
        yield batch
        space.gauges.count("write", batch.nbytes)
        done += len(batch)
