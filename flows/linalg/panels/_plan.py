"""The buffers that bring a matrix to the device, and the size of its pieces."""

from dataclasses import dataclass

import numpy as np

from ....chunked.arrays import CsrArray, Source, coding_of, whole_grains
from ....clusters.memory import Budget, Buffer, Ring
from ._narrow_chunks import JOINED, has_narrow_chunks

OFFSET_ROWS = 1 << 16  # the most rows of a sparse matrix whose offsets are read at a time
_CODE_BYTES = 32  # while its table is made


@dataclass(frozen=True)
class PiecePlan:
    """A stage that streams pieces has this `inbound` ring, and these `arrays` and `loose` bytes."""

    inbound: Ring
    dtype: np.dtype  # of the pieces
    capacity: int  # the most values in one
    grain: tuple[int, int]
    whole_rows: bool = False  # whether all the pieces of a band are made at once
    arrays: tuple[Buffer, ...] = ()
    loose: int = 0

    def cut(self, rows: int, columns: int, ranges: int = 1, step: int = 1) -> tuple[int, int]:
        """The largest piece of up to `rows` x `columns` that follows the source's grain.

        A band has `ranges` of so many columns, and a piece's width is a multiple of `step`.
        """
        height, width = self.grain
        if self.whole_rows:
            return min(rows, self.capacity // min(ranges * columns, width)), columns
        across = min(width, self.capacity // min(rows, 32))
        across = max(across, self.capacity // rows // width * width)
        across = max(step, min(across, columns) // step * step)
        return whole_grains(min(rows, self.capacity // across), height), across


def plan_pieces(
    source: Source, budget: Budget, rows: int | None = None, floats: np.dtype | None = None
) -> PiecePlan:
    """For up to `rows` of the source at a time, or of others like it.

    What is made dense on the device becomes `floats`: by default, the source's own dtype.
    """
    values = max(1, source.shape[0] if rows is None else rows) * source.shape[1]
    plain = np.dtype({"bool": "uint8", "float16": "float32"}.get(source.dtype.name, source.dtype))
    dense = np.dtype(floats or plain)
    room = budget.device_room // 24 // dense.itemsize

    if isinstance(source, CsrArray):
        inbound = budget.ring(12 * values + 16, source.arrays_overhead)
        capacity = max(source.width, min(room, 4 * inbound.size // dense.itemsize, values))
        loose = (inbound.slots + 1) * source.arrays_overhead(inbound.size)
        loose += (inbound.slots + 2) * 8 * offset_rows(inbound)
        arrays = (Buffer("piece", (capacity,), dense.name),)
        return PiecePlan(inbound, dense, capacity, source.grain, True, arrays, loose)

    coding = coding_of(source)
    if coding and 16 * _CODE_BYTES * coding.size <= min(budget.host_room, budget.device_room):
        codes, size = coding.codes, coding.codes.dtype.itemsize
        inbound = budget.ring(values * size, codes.overhead)
        capacity = min(inbound.size // size, max(room, inbound.size // dense.itemsize))
        loose = inbound.slots * codes.overhead(inbound.size) + _CODE_BYTES * coding.size
        piece = Buffer("piece", (capacity,), dense.name)
        arrays = (
            piece,
            Buffer("code table", (coding.size,), dense.name),
            *_joining(codes, inbound, budget),
        )
        return PiecePlan(inbound, dense, capacity, source.grain, False, arrays, loose)

    inbound = budget.ring(values * plain.itemsize, source.overhead)
    loose = inbound.slots * source.overhead(inbound.size)
    capacity, arrays = inbound.size // plain.itemsize, _joining(source, inbound, budget)
    return PiecePlan(inbound, plain, capacity, source.grain, False, arrays, loose)


def _joining(source: Source, inbound: Ring, budget: Budget) -> tuple[Buffer, ...]:
    """Room to put chunks side by side. On the CPU that is quicker in the readers' threads."""
    is_needed = budget.device == "gpu" and has_narrow_chunks(source)
    return (Buffer(JOINED, (inbound.size,), "uint8"),) if is_needed else ()


def offset_rows(inbound: Ring) -> int:
    """The most rows in one load of a sparse matrix. Their offsets take a sixteenth of a slot."""
    return min(OFFSET_ROWS, inbound.size // 128)


def stored_bytes(source: Source) -> float:
    """The mean bytes that are read for each value of the matrix, its zeros included."""
    if isinstance(source, CsrArray):
        return source.nbytes / max(1, source.shape[0] * source.width)
    coding = coding_of(source)
    return (coding.codes if coding else source).dtype.itemsize
