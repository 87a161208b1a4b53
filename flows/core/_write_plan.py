"""The plans for writing a result in a format that is not Zarr."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...chunked.arrays import ceil_div, staging_bytes
from ...chunked.formats import Written
from ...chunked.fs import PARTS
from ...clusters.memory import Budget, Buffers, Stage, unit_count

COPIES = 12  # of one batch, at the worst: read, transposed, as text, and in the writer's buffers
PART_BYTES = 128 << 20  # a file takes one write at a time, so threads need several
_BINARY_COPIES = 6  # where it does not become text
_BATCH_BYTES = 16 << 20
_GROUP_BYTES = 32 << 20  # a Parquet row group, decoded
_GOOD_BATCH = 4 << 20  # a thread is added only while each still gets this much
_WORTH_JOINING = 256 << 20  # for each worker: the blocks of several are copied into one file
_COLUMN_BYTES = 4 << 10  # PyArrow's objects for a column of a batch
_FOOTER_BYTES = 1 << 10  # what a Parquet writer keeps for each column of each row group


@dataclass(frozen=True)
class Extent:
    """The size of what is to be written, and the memory that reading it takes."""

    rows: int
    columns: int
    nbytes: int
    overhead: Callable[[int], int] = staging_bytes
    divisible: bool = True  # whether a range of rows can be read alone
    matrix: bool = False
    names: Sequence[str] = ()  # of the columns, if they are known before the work


@dataclass(frozen=True)
class Encoding:
    """The threads that encode a unit's batches, and all the memory that they take."""

    threads: int
    batch_bytes: int
    memory: int


@dataclass(frozen=True)
class WritePlan:
    encoding: Encoding
    stages: tuple[Stage, ...]

    @property
    def batch_bytes(self) -> int:
        return self.encoding.batch_bytes


def plan_encoding(
    room: int,
    threads: int,
    columns: int,
    nbytes: int,
    format: str = ".csv",
    overhead: Callable[[int], int] = lambda _: 0,
) -> Encoding | None:
    """For a unit that writes `nbytes`, decoded. Reading a batch takes a thread `overhead` more.

    None if not even one thread fits in `room`.
    """
    is_parquet = format in (PARTS, ".parquet")
    copies = _BINARY_COPIES if is_parquet or format == ".arrow" else COPIES
    fixed = _COLUMN_BYTES * columns
    good = max(_GOOD_BATCH, 4 * fixed)  # wide rows need larger batches
    fitting = 2 * room // (3 * (copies * good + fixed + overhead(good)))
    threads = max(1, min(threads, fitting, nbytes // good))
    batch = min(_GROUP_BYTES if is_parquet else _BATCH_BYTES, ceil_div(nbytes, threads))
    batch = min(
        batch, (room // threads - fixed) // (copies + copies // 2)
    )  # the rest is for footers
    batch = max(batch, 8 * columns, 1)
    memory = threads * (fixed + copies * batch + overhead(batch))
    if is_parquet:
        memory += _FOOTER_BYTES * columns * ceil_div(nbytes, batch)
    return Encoding(threads, batch, memory) if memory <= room else None


def plan_writing(budget: Budget, format: str, extent: Extent) -> WritePlan | None:
    units, threads, columns, nbytes = 1, budget.threads, extent.columns, extent.nbytes
    room, overhead = budget.host_room, extent.overhead
    if format in (".npy", ".zarr"):
        threads = 1
    if format == ".npy" and extent.matrix:  # a row is one piece, and no columns are made
        columns, row = 0, 8 * extent.columns
        overhead = lambda size: extent.overhead(size) + COPIES * max(0, row - size)  # noqa: E731
    if not extent.divisible:  # one thread reads it all
        room, overhead = room - extent.overhead(_BATCH_BYTES), staging_bytes
    elif format == PARTS:
        units = min(unit_count(nbytes, budget.on_cpu()), nbytes >> 20)
    elif format not in (".npy", ".zarr"):
        units = min(budget.workers, nbytes // _WORTH_JOINING)
    units = max(1, min(units, extent.rows))
    # Parts end as they fill, and their footers are let go.
    own = min(ceil_div(nbytes, units), 8 * PART_BYTES if format == PARTS else nbytes)
    if (encoding := plan_encoding(room, threads, columns, own, format, overhead)) is None:
        return None
    buffers = Buffers(loose=encoding.memory + budget.host_room - room)
    name = {PARTS: "parts", ".zarr": "table"}.get(format, format[1:])
    return WritePlan(encoding, (Stage(f"write {name}", units, buffers, nbytes, nbytes),))


def plan_joining(parts: Sequence[Written], budget: Budget) -> WritePlan | None:
    """For copying the blocks that several units have written into one file."""
    nbytes = sum(part.chunk_bytes for part in parts)
    if (encoding := plan_encoding(budget.host_room, budget.threads, 1, nbytes)) is None:
        return None
    stage = Stage("join output", 1, Buffers(loose=encoding.memory), nbytes, nbytes)
    return WritePlan(encoding, (stage,))
