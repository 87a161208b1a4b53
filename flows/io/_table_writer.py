"""Ordered batches, encoded and written on all of a worker's threads, as one file or as parts.

Each thread encodes a batch, waits only to learn where in the file it belongs, and writes it there.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Self, TypeAlias

import pyarrow as pa

from ...chunked.arrays import ceil_div, spans
from ...chunked.formats import (
    EncodedBlock,
    FileFormat,
    Landing,
    OutputOptions,
    TableFile,
    Written,
    checksum,
    partitions,
)
from ...chunked.formats.parquet import ParquetFormat, block_of
from ...chunked.fs import PARTS
from ...clusters.executor import Workspace
from ..core import PART_BYTES, Encoding

Rows: TypeAlias = pa.RecordBatch | pa.Table | pa.Buffer  # the last is a whole Parquet file

_MOST_OPEN_CHUNKS = 1 << 14  # of columns, in the row groups of partitions that may yet grow


@dataclass(frozen=True)
class TableTarget:
    """Where and how the units of a stage write a table. They are in the order of its rows."""

    path: Path  # of the file or the folder that is to be committed
    format: FileFormat
    options: OutputOptions
    units: int

    @property
    def takes_parquet(self) -> bool:
        """Whether row groups that were encoded elsewhere, with Snappy, will do as they are."""
        plain = self.options.compression in (None, "snappy") and not self.options.partition_by
        return isinstance(self.format, ParquetFormat) and plain and not self.options.part_size

    @property
    def needs_joining(self) -> bool:
        return self.units > 1 and self.options.format != PARTS

    def writer(self, unit: int, encoding: Encoding, space: Workspace) -> "UnitWriter":
        return UnitWriter(self, unit, encoding, space)

    def new_file(self, unit: int, folder: str, number: int) -> TableFile:
        if self.needs_joining:
            return TableFile(self.path.with_name(f"blocks-{unit}"), self.format, whole=False)
        if self.options.format != PARTS:
            return TableFile(self.path, self.format)
        name = f"{number:05}"
        if self.units > 1:
            name = f"{unit:0{max(5, len(str(self.units)))}}" + (f"_{name}" if number else "")
        place = self.path / folder if folder else self.path
        return TableFile(place / f"part-{name}.parquet", self.format)


class UnitWriter:
    """Writes one unit's rows. Once its `with` block has ended, `written` lists their files."""

    def __init__(
        self, target: TableTarget, unit: int, encoding: Encoding, space: Workspace
    ) -> None:
        self._target, self._unit, self._encoding, self._space = target, unit, encoding, space
        self._pool = ThreadPoolExecutor(encoding.threads, "outcore")
        self._running: deque[Future[int]] = deque()
        self._last_placed = Event()
        self._last_placed.set()
        self._files: list[TableFile] = []
        self._open: dict[str, TableFile] = {}  # by the folder of its partition
        self._counts: dict[str, int] = {}  # of the files in each folder
        self._open_chunks = 0
        self._trailers: list[tuple[Landing, bytes]] = []  # of the files that have just ended
        self.written: list[Written] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if error is None:
                self._wait(0)
                if not self._files and self._target.units == 1:
                    self._file_for("", 0)
                self.written = list(self._pool.map(TableFile.close, self._files))
        finally:
            self._pool.shutdown(cancel_futures=True)
            for file in () if self.written else self._files:
                file.discard()

    def write(self, rows: pa.RecordBatch | pa.Table) -> None:
        """The next rows. They are not copied, so their buffers must stay as they are."""
        count = max(1, round(rows.nbytes / self._encoding.batch_bytes))
        for start, stop in spans(0, len(rows), max(1, ceil_div(len(rows), count))):
            self.write_later(lambda start=start, stop=stop: rows[start:stop])

    def write_parquet(self, file: pa.Buffer) -> None:
        """The next rows, as a Parquet file of the same schema, if the target `takes_parquet`."""
        self.write_later(lambda: file)

    def write_later(self, make: Callable[[], Rows]) -> None:
        """The next rows, which `make` gives in the thread that is to encode them."""
        turn, self._last_placed = self._last_placed, Event()
        if self._encoding.threads == 1:  # a new thread would keep memory of its own
            self._count(self._write(make, turn, self._last_placed))
            return
        self._wait(self._encoding.threads)
        self._running.append(self._pool.submit(self._write, make, turn, self._last_placed))

    def _wait(self, most: int) -> None:
        while len(self._running) > most:
            self._count(self._running.popleft().result())

    def _count(self, nbytes: int) -> None:
        self._space.gauges.count("write", nbytes)

    def _write(self, make: Callable[[], Rows], turn: Event, placed: Event) -> int:
        try:
            blocks = [(*each, checksum(each[1].data)) for each in self._encoded(make())]
            turn.wait()
            places = [
                self._file_for(folder, len(block.data)).place_of(block, crc)
                for folder, block, crc in blocks
            ]
            trailers, self._trailers = self._trailers, []
        finally:
            turn.wait()
            placed.set()
        for place, (_, block, _) in zip(places, blocks, strict=True):
            place.write(block.data)
        # Out of turn: a file takes one write at a time, so a trailer waits for its file's blocks.
        for place, trailer in trailers:
            place.write(trailer)
        return sum(len(block.data) for _, block, _ in blocks)

    def _encoded(self, rows: Rows) -> Iterator[tuple[str, EncodedBlock]]:
        """Blocks, each with the folder of its partition."""
        if isinstance(rows, pa.Buffer):
            yield "", block_of(rows)
            return
        table, options = pa.table(rows) if isinstance(rows, pa.RecordBatch) else rows, self._options
        for folder, own in partitions(table, options.partition_by):
            # A part is several blocks, so that it can end near the size that was asked for.
            count = ceil_div(4 * own.nbytes, options.part_size) if options.part_size else 1
            for start, stop in spans(0, len(own), max(1, ceil_div(len(own), max(1, count)))):
                yield folder, self._target.format.encode(own[start:stop])

    @property
    def _options(self) -> OutputOptions:
        return self._target.options

    def _file_for(self, folder: str, nbytes: int) -> TableFile:
        """The file that takes the next block of a partition."""
        self._open_chunks += len(self._target.format.schema)
        if self._options.partition_by and self._open_chunks > _MOST_OPEN_CHUNKS:
            self._trailers += (file.end() for file in self._open.values())
            self._open, self._open_chunks = {}, 0
        file, most = self._open.get(folder), self._options.part_size or PART_BYTES
        if file and (self._options.format != PARTS or file.size + nbytes <= most):
            return file
        if file:
            self._trailers.append(file.end())
        number = self._counts[folder] = self._counts.get(folder, -1) + 1
        file = self._open[folder] = self._target.new_file(self._unit, folder, number)
        self._files.append(file)
        return file
