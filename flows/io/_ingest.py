"""The first stage of a flow whose input is a stream: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows. The files of a
folder are shared among the workers, and each share becomes a store of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...chunked import InputError, Matrix
from ...chunked.formats import Stream, past_rows
from ...chunked.formats.parquet import ParquetFiles
from ...chunked.formats.text import TextFile, widening
from ...chunked.fs import remove
from ...chunked.stores import MatrixWriter, TableWriter, matrix_source
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ...clusters.resume import Checkpoints
from ..core import COPIES, Context

Writer = TableWriter | MatrixWriter
NewWriter = Callable[[Path, pa.Schema], Writer]

_BATCH_BYTES = 16 << 20
_COLUMN_BYTES = 8 << 10  # the parser's objects for a column
_CUDF_COPIES = 8  # on the GPU, of a batch or a row group


@dataclass(frozen=True)
class _StorePlan:
    stream: Stream | Matrix
    batch_bytes: int
    stages: tuple[Stage]


class _ReadState(NamedTuple):
    """What reading text may change."""

    schema: pa.Schema
    notices: tuple[str, ...]


class _StoreCheckpoint(NamedTuple):
    """A checkpoint."""

    mark: Any
    rows: int
    writer: Writer
    read: _ReadState


def store(
    context: Context, stream: Stream | Matrix, new_writer: NewWriter, into: Path | None
) -> tuple[list[Path], int | None]:
    """The stores' paths. When only planning, nothing is stored, and the rows are counted."""
    file_bytes = 0
    if isinstance(stream, Stream):
        stream = replace(stream, reader=context.reader)
        file_bytes = sum(file.stat().st_size for file in stream.paths)
        if context.reader == "cudf" and (context.budget.device == "cpu" or not find_spec("cudf")):
            raise InputError("--reader cudf needs a GPU, and outcore's cudf extra.")
    plan = context.admit(partial(_plan_reading, stream, file_bytes, into != context.store))
    path = into or context.scratch / "input"
    if context.planning and stream.rows is not None:
        return [path], stream.rows
    if context.planning:
        own = replace(plan.stream, reader="arrow")
        return [path], widening(lambda each: sum(map(len, each.batches(plan.batch_bytes))), own)
    context.check_space(plan.stages[0].written // 8, 0)  # its size is a guess, but not below this
    return _read_shares(context, plan, new_writer, path), None


def _read_shares(
    context: Context, plan: _StorePlan, new_writer: NewWriter, path: Path
) -> list[Path]:
    """A share is read again if another has needed wider types."""
    context.start()
    stream, (stage,) = plan.stream, plan.stages
    paths = [path / str(unit) for unit in range(stage.units)] if stage.units > 1 else [path]
    schemas: dict[int, pa.Schema] = {}

    def share_of(stream: Stream | Matrix, unit: int) -> Stream | Matrix:
        if stage.units == 1 or isinstance(stream, Matrix):
            return stream
        parts = shares(range(stream.part_count), stage.units)[unit]
        return stream.only(slice(parts[0], parts[-1] + 1))

    waiting = list(range(stage.units))
    while waiting:
        name, units = context.journal.next_name("read"), []
        for unit in waiting:
            checkpoints = context.checkpoints(f"{name}-{unit}")
            own = share_of(stream, unit), plan.batch_bytes
            units.append(partial(_read, *own, new_writer, paths[unit], checkpoints))
        for unit, (types, notices) in zip(waiting, context.run(stage, units), strict=True):
            schemas[unit] = types
            for notice in notices:
                context.notice(notice)
        if not isinstance(stream, TextFile):
            break
        stream = stream.widest(list(schemas.values()))
        waiting = [unit for unit, own in schemas.items() if own.types != stream.schema.types]
    return paths


def _plan_reading(
    stream: Stream | Matrix, file_bytes: int, divisible: bool, budget: Budget
) -> _StorePlan | None:
    columns = len(stream.names if isinstance(stream, TextFile) else stream.schema)
    fixed = matrix_source(stream).overhead(0) if isinstance(stream, Matrix) else stream.overhead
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
    parts = stream.part_count if divisible and isinstance(stream, Stream) else 1
    stage = Stage("read input", min(parts, budget.workers), buffers, file_bytes, written)
    return _StorePlan(stream, batch, (stage,)) if budget.holds(buffers) else None


def _read(
    stream: Stream | Matrix,
    batch_bytes: int,
    new_writer: NewWriter,
    path: Path,
    checkpoints: Checkpoints,
    space: Workspace,
) -> _ReadState:
    saved = checkpoints.latest()
    if saved and isinstance(stream, TextFile):
        stream = replace(stream, **saved.state.read._asdict())

    def attempt(own: Stream | Matrix) -> _ReadState:
        read = (
            _ReadState(own.schema, own.notices)
            if isinstance(own, TextFile)
            else _ReadState(None, ())
        )
        if saved and own is stream:
            mark, rows, writer, *_ = saved.state
            for appender in writer.appenders:
                appender.copy_drafts(None)
        else:
            checkpoints.clear()
            remove(path)
            mark, rows, writer = None, 0, new_writer(path, own.schema)
        for place, batch in _marked(own, batch_bytes, mark):
            if rows and place is not None and checkpoints.due:
                _save(_StoreCheckpoint(place, rows, deepcopy(writer), read), checkpoints)
            space.progress(rows / own.rows if own.rows else 0, f"{rows:,} rows", batch.nbytes)
            writer.append(batch)
            space.gauges.count("write", batch.nbytes)
            rows += len(batch)
        writer.close()
        checkpoints.clear()
        return read

    with _within(space.buffers):
        return widening(attempt, stream)


def _marked(data: Stream | Matrix, nbytes: int, mark: Any) -> Iterator[tuple[Any, pa.RecordBatch]]:
    if isinstance(data, Stream):
        return data.marked(nbytes, mark)
    batches = past_rows(data.batches(nbytes, range(mark or 0, data.rows)), 0)
    return (((mark or 0) + row, batch) for row, batch in batches)


def _save(reached: _StoreCheckpoint, checkpoints: Checkpoints) -> None:
    with checkpoints.saving(reached) as folder:
        for number, appender in enumerate(reached.writer.appenders):
            appender.copy_drafts(folder / str(number))


def _within(buffers: Buffers) -> AbstractContextManager[None]:
    if buffers.device == "cpu":
        return nullcontext()
    from ...chunked.formats.cudf_reader import limited

    return limited(buffers.loose_on_device)
