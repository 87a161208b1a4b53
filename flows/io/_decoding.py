"""What decodes an input: how many threads and in what batches, or cuDF."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from ...chunked import InputError, Matrix
from ...chunked.formats import Stream
from ...chunked.stores import matrix_source
from ..core import COPIES, Context

_BATCH_BYTES = 16 << 20
_GOOD_BATCH = 1 << 20  # a thread is added only while each still gets this much
_COLUMN_BYTES = 8 << 10  # a decoder's objects for a column


@dataclass(frozen=True)
class Decoding:
    """`stream.batches(batch_bytes)` gives the rows in order, and takes at most `memory`."""

    stream: Any  # with its threads
    threads: int
    batch_bytes: int
    thread_bytes: int  # for a thread that reads a piece alone
    memory: int


def plan_decoding(
    stream: Stream | Matrix, room: int, threads: int, in_order: bool = True
) -> Decoding | None:
    """None if not even one thread fits in `room`.

    To read `in_order`, threads need room for what they decode before its turn has come.
    """
    columns = len(stream.schema)
    if isinstance(stream, Matrix):
        fixed, threads = matrix_source(stream).overhead(0), 1
        nbytes = 8 * stream.rows * columns
    else:
        fixed, nbytes = stream.overhead, stream.nbytes
    fixed += _COLUMN_BYTES * columns
    fitting = room // (fixed + (COPIES + 4) * _GOOD_BATCH)
    threads = max(1, min(threads, fitting, nbytes // _GOOD_BATCH))
    batch = min((room // threads - fixed) // (COPIES + 4), 32 * nbytes, _BATCH_BYTES)
    batch = max(batch, 128 * columns, 4 << 10)
    memory, ahead = threads * (fixed + COPIES * batch), 0
    if isinstance(stream, Stream):
        if in_order and threads > 1:
            ahead = max(0, min(room - memory, threads * (stream.indivisible_bytes - batch)))
        stream = replace(stream, threads=threads)
    if memory > room:
        return None
    return Decoding(stream, threads, threads * batch + ahead, batch, memory + ahead)


def wants_cudf(context: Context) -> bool:
    """Whether a step that has a use for rows on the card is to have cuDF decode them there."""
    possible = context.budget.device == "gpu" and find_spec("pylibcudf") is not None
    if context.reader == "cudf" and not possible:
        raise InputError("--reader cudf needs a GPU, and outcore's cudf extra.")
    return possible and context.reader != "arrow"
