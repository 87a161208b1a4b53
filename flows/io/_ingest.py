"""The first stage of a flow whose input is a stream: one pass that makes a store of it.

Flows read their input out of order and more than once, which only an array allows. The stream is
cut into a piece for each thread of each worker, and each piece becomes a store of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...chunked import Matrix
from ...chunked.arrays import ceil_div
from ...chunked.formats import Stream, past_rows
from ...chunked.formats.text import TextFile, widening
from ...chunked.fs import remove
from ...chunked.stores import MatrixWriter, TableWriter, item_type
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares
from ...clusters.resume import Checkpoints
from ..core import Context
from ._decoding import Decoding, plan_decoding, wants_cudf
from ._lanes import Tell, in_lanes

Writer = TableWriter | MatrixWriter
NewWriter = Callable[[Path, pa.Schema], Writer]
Rows = Stream | Matrix

_LEAST_PIECE = 16 << 20


@dataclass(frozen=True)
class _StorePlan:
    decoding: Decoding
    stages: tuple[Stage]


class _PieceToStore(NamedTuple):
    """A piece of the input, and where it goes."""

    rows: Rows
    path: Path
    checkpoints: Checkpoints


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
    context: Context, stream: Rows, new_writer: NewWriter, into: Path | None
) -> tuple[list[Path], int | None]:
    """The stores' paths. When only planning, nothing is stored, and the rows are counted."""
    wants_cudf(context)  # for its refusal: rows that go to a store are quicker by PyArrow
    files = stream.paths if isinstance(stream, Stream) else ()
    file_bytes = sum(file.stat().st_size for file in files)
    pieces = [stream] if into == context.store else _pieces(stream, context.budget)
    plan = context.admit(partial(_plan_reading, stream, file_bytes, len(pieces)))
    path, decoding = into or context.scratch / "input", plan.decoding
    if context.planning and stream.rows is not None:
        return [path], stream.rows
    if context.planning:
        nbytes = decoding.batch_bytes
        return [path], widening(lambda each: sum(map(len, each.batches(nbytes))), decoding.stream)
    if not (isinstance(stream, Stream) and stream.where):
        context.check_space(plan.stages[0].written // 8, 0)  # a guess, but it is not below this
    paths = [path / str(n) for n in range(len(pieces))] if len(pieces) > 1 else [path]
    _read_pieces(context, plan, pieces, new_writer, paths)
    return paths, None


def _pieces(stream: Rows, budget: Budget) -> Sequence[Any]:
    """About one for each thread, unless they would be small. Workers share even small parts."""
    if isinstance(stream, Matrix):
        return [stream]
    nbytes, least = stream.nbytes, _LEAST_PIECE
    if len(stream.paths) > 1:
        least = min(least, ceil_div(nbytes, budget.workers))
    return stream.pieces(max(1, least, ceil_div(nbytes, budget.workers * budget.threads)))


def _plan_reading(stream: Rows, file_bytes: int, pieces: int, budget: Budget) -> _StorePlan | None:
    in_order = pieces < budget.workers * budget.threads // 2
    decoding = plan_decoding(stream, budget.host_room, budget.threads, in_order)
    if decoding is None:
        return None
    written = file_bytes if stream.rows is None else stream.rows * len(stream.schema) * 8
    if any(map(item_type, stream.schema.types)):
        written = max(written, file_bytes)
    buffers, units = Buffers(loose=decoding.memory), min(pieces, budget.workers)
    return _StorePlan(decoding, (Stage("read input", units, buffers, file_bytes, written),))


def _read_pieces(
    context: Context,
    plan: _StorePlan,
    pieces: Sequence[Any],
    new_writer: NewWriter,
    paths: list[Path],
) -> None:
    """A piece of text is read again if another has needed wider types."""
    context.start()
    (stage,), schemas, waiting = plan.stages, {}, list(range(len(pieces)))
    while waiting:
        name = context.journal.next_name("read")
        own = [
            _PieceToStore(pieces[n], paths[n], context.checkpoints(f"{name}-{n}")) for n in waiting
        ]
        dealt = filter(None, shares(own, stage.units))
        units = [partial(_read_shares, some, plan.decoding, new_writer) for some in dealt]
        states = (state for unit in context.run(stage, units) for state in unit)
        for number, (types, notices) in zip(waiting, states, strict=True):
            schemas[number] = types
            for notice in notices:
                context.notice(notice)
        if not isinstance(pieces[0], TextFile):
            break
        widest = pieces[0].widest(list(schemas.values())).schema
        pieces = [replace(piece, schema=widest) for piece in pieces]
        waiting = [number for number, own in schemas.items() if own.types != widest.types]


def _read_shares(
    some: Sequence[_PieceToStore], decoding: Decoding, new_writer: NewWriter, space: Workspace
) -> list[_ReadState]:
    lanes = min(len(some), decoding.threads)

    def read(share: _PieceToStore, tell: Tell) -> _ReadState:
        rows, path, checkpoints = share
        if isinstance(rows, Stream):
            rows = replace(rows, threads=decoding.threads // lanes)
        nbytes = decoding.batch_bytes // lanes
        if lanes == decoding.threads:
            nbytes = decoding.thread_bytes
        return _read(rows, nbytes, new_writer, path, checkpoints, tell)

    return in_lanes(read, some, lanes, space)


def _read(
    stream: Rows,
    batch_bytes: int,
    new_writer: NewWriter,
    path: Path,
    checkpoints: Checkpoints,
    tell: Tell,
) -> _ReadState:
    saved = checkpoints.latest()
    if saved and isinstance(stream, TextFile):
        stream = replace(stream, **saved.state.read._asdict())

    def attempt(own: Rows) -> _ReadState:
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
            tell(rows / own.rows if own.rows else 0, rows, batch.get_total_buffer_size())
            writer.append(batch)
            rows += len(batch)
        writer.close()
        checkpoints.clear()
        return read

    return widening(attempt, stream)


def _marked(data: Rows, nbytes: int, mark: Any) -> Iterator[tuple[Any, pa.RecordBatch]]:
    if isinstance(data, Stream):
        return data.marked(nbytes, mark)
    batches = past_rows(data.batches(nbytes, range(mark or 0, data.rows)), 0)
    return (((mark or 0) + row, batch) for row, batch in batches)


def _save(reached: _StoreCheckpoint, checkpoints: Checkpoints) -> None:
    with checkpoints.saving(reached) as folder:
        for number, appender in enumerate(reached.writer.appenders):
            appender.copy_drafts(folder / str(number))
