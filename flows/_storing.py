"""The first stage of a flow whose input is a stream: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows.
"""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ..chunked import InputError, Matrix
from ..chunked._parquet import ParquetFiles
from ..chunked._store import read_root
from ..chunked._stream import Stream
from ..chunked._text import NeedsWiderType, TextFile
from ..clusters._budget import Budget, Buffers
from ..clusters._plan import Stage
from ..clusters._workspace import Workspace
from ._job import Job
from ._writing import COPIES, counted

T = TypeVar("T")

_BATCH_BYTES = 16 << 20
_COLUMN_BYTES = 8 << 10  # the parser's objects for a column
_CUDF_COPIES = 8  # on the GPU, of a batch or a row group


@dataclass(frozen=True)
class _Plan:
    stream: Stream | Matrix
    batch_bytes: int
    stages: tuple[Stage]


def store(
    job: Job, stream: Stream | Matrix, write: Callable[..., None], into: Path | None
) -> tuple[Path, int | None]:
    """The store's path. When only planning, nothing is stored, and the rows are counted."""
    file_bytes = 0
    if isinstance(stream, Stream):
        stream = replace(stream, reader=job.reader)
        file_bytes = sum(file.stat().st_size for file in stream.paths)
        if job.reader == "cudf" and (job.budget.device == "cpu" or not find_spec("cudf")):
            raise InputError("--reader cudf needs a GPU, and outcore's cudf extra.")
    plan = job.admit(partial(_plan_reading, stream, file_bytes))
    path = into or job.folders.scratch / "input"
    if job.planning and stream.rows is not None:
        return path, stream.rows
    if job.planning:
        own = replace(plan.stream, reader="arrow")
        return path, _widening(lambda each: sum(map(len, each.batches(plan.batch_bytes))), own)[0]
    if read_root(path) is None:
        job.check_space(plan.stages[0].written // 8, 0)  # its size is a guess, but not below this
        for notice in job.run(plan.stages[0], [partial(_read, plan, write, path)])[0]:
            job.notice(notice)
    else:
        job.units_resumed += 1
    return path, None


def _plan_reading(stream: Stream | Matrix, file_bytes: int, budget: Budget) -> _Plan | None:
    columns = len(stream.names if isinstance(stream, TextFile) else stream.schema)
    fixed = stream._values.overhead(0) if isinstance(stream, Matrix) else stream.overhead
    fixed += _COLUMN_BYTES * columns
    written = file_bytes if stream.rows is None else stream.rows * columns * 8
    on_gpu = isinstance(stream, Stream) and stream.reader == "cudf"
    room = min((budget.host_room - fixed) // (COPIES + 4), 32 * max(file_bytes, written))
    batch = min(room, _BATCH_BYTES)
    if on_gpu:
        batch = min(room, 16 * _BATCH_BYTES, budget.device_room // _CUDF_COPIES)
    elif isinstance(stream, Stream) and not isinstance(stream, ParquetFiles):
        threads = max(1, min(budget.threads, 16, room // ((1 << 20) + _COLUMN_BYTES * columns)))
        stream, batch = replace(stream, threads=threads), min(room, threads * _BATCH_BYTES)
        fixed += (threads - 1) * _COLUMN_BYTES * columns
    batch = max(batch, 128 * columns, 4 << 10)
    buffers = Buffers(loose=COPIES * batch + fixed)
    if on_gpu:
        unit = stream.group_bytes if isinstance(stream, ParquetFiles) else batch
        buffers = replace(buffers, device="gpu", loose_on_device=_CUDF_COPIES * max(unit, 1 << 20))
    stage = Stage("read input", 1, buffers, file_bytes, written)
    return _Plan(stream, batch, (stage,)) if budget.holds(buffers) else None


def _read(plan: _Plan, write: Callable[..., None], path: Path, space: Workspace) -> tuple[str, ...]:
    """Returns the stream's notices, which reading may have added to."""

    def attempt(stream: Stream | Matrix) -> None:
        shutil.rmtree(path, ignore_errors=True)
        write(path, stream.schema, counted(stream.batches(plan.batch_bytes), stream.rows, space))

    with _within(space.buffers):
        _, stream = _widening(attempt, plan.stream)
    return stream.notices if isinstance(stream, Stream) else ()


def _within(buffers: Buffers) -> AbstractContextManager[None]:
    if buffers.device == "cpu":
        return nullcontext()
    from ..chunked._cudf import limited

    return limited(buffers.loose_on_device)


def _widening(
    attempt: Callable[[Stream | Matrix], T], stream: Stream | Matrix
) -> tuple[T, Stream | Matrix]:
    """Start again each time a column turns out to need a wider type."""
    while True:
        try:
            return attempt(stream), stream
        except NeedsWiderType as wider:
            stream = wider.file
