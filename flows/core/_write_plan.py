"""The plan for writing a result in a format that is not Zarr, and the record of a written file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...chunked.arrays import ceil_div, checksum_of, staging_bytes
from ...chunked.errors import lost_work
from ...chunked.fs import PARTS
from ...clusters.memory import Budget, Buffers, Ring, Stage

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
    loose = _COLUMN_BYTES * extent.columns if as_columns else 0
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
