"""A column of places among a graph's labels, such as each vertex's component, as those labels.

Threads copy the labels' bytes into a window of the output, from a window of the labels. There is
one of each if the labels fit in memory. Otherwise they are read again for each window of output.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numba
import numpy as np

from ...chunked.arrays import ChunkedArray, Source, spans, staging_bytes
from ...chunked.columns import Column
from ...clusters.device import pages
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Ring, Stage, power_of_two_below
from ..core import Context
from .ids import id_kernels

_VERTEX_BYTES = 20  # a place, a label's offset, and its offset in the output
_LEAST_CHUNK, _MOST_CHUNK = 4 << 10, 8 << 20


@dataclass(frozen=True)
class Spelling:
    """The plan."""

    labels: Column
    window: int  # bytes: a whole number of chunks
    chunk: int
    stages: tuple[Stage]

    def run(self, context: Context, places: Column, folder: Path) -> Column:
        return context.run(self.stages[0], [partial(_spell, self, places, folder)])[0]


def plan_spelling(labels: Column, budget: Budget) -> Spelling | None:
    nbytes, threads = labels.values.shape[0] * labels.values.dtype.itemsize, min(budget.threads, 16)
    held = _VERTEX_BYTES * (labels.rows + 1)
    room = min((budget.host_room - held) // 6, 2 * nbytes)
    chunk = power_of_two_below(max(_LEAST_CHUNK, min(room // (4 * threads), _MOST_CHUNK)))
    window, threads = max(1, room // chunk) * chunk, max(1, min(threads, room // (32 << 10)))
    loose = held + 2 * window + threads * staging_bytes(chunk)
    stage = Stage("spell labels", 1, Buffers(inbound=Ring(threads), loose=loose), nbytes, nbytes)
    return Spelling(labels, window, chunk, (stage,)) if budget.holds(stage.buffers) else None


def _spell(plan: Spelling, column: Column, folder: Path, space: Workspace) -> Column:
    labels, dtype = plan.labels, plan.labels.values.dtype

    def in_threads(work: Callable[[int, int], object], count: int, itemsize: int) -> None:
        pieces = spans(0, count, plan.chunk // itemsize)
        list(space.pipeline.map(lambda span, _: work(*span), pieces))

    def load(source: Source, out: np.ndarray, row: int = 0) -> np.ndarray:
        in_threads(lambda a, b: source.read(out[a:b], row + a), len(out), source.dtype.itemsize)
        return out

    def new(name: str, length: int, dtype: np.dtype) -> ChunkedArray:
        array = ChunkedArray.new(folder / name, (length,), (plan.chunk // dtype.itemsize,), dtype)
        array.write_metadata()
        return array

    def save(array: ChunkedArray, values: np.ndarray, row: int = 0) -> None:
        in_threads(lambda a, b: array.write(values[a:b], row + a), len(values), values.itemsize)

    places = load(column.values, np.empty(column.rows, np.uint32))
    if labels.offsets:
        offsets = load(labels.offsets, np.empty(labels.rows + 1, np.int64))
    else:
        offsets = np.arange(0, dtype.itemsize * (labels.rows + 1), dtype.itemsize)
    id_kernels("cpu").measure(offsets, places, starts := np.empty(len(places) + 1, np.int64))
    values = new("values", int(starts[-1]) // dtype.itemsize, dtype)
    known, out, loaded = pages(plan.window, dense=True), pages(plan.window, dense=True), None

    def copy(first: int, last: int, start: int, low: int, high: int) -> None:
        row = int(starts.searchsorted(start + low, "right")) - 1
        _copy(
            known[: last - first], first, offsets, places, starts, row, start + low, out[low:high]
        )

    for start, stop in spans(0, int(starts[-1]), plan.window):
        for first, last in spans(0, int(offsets[-1]), plan.window):
            space.progress(start / starts[-1], holding=_VERTEX_BYTES * len(places))
            if loaded != first:
                load(labels.values, known[: last - first].view(dtype), first // dtype.itemsize)
                loaded = first
            in_threads(partial(copy, first, last, start), stop - start, 1)
        save(values, out[: stop - start].view(dtype), start // dtype.itemsize)
    if not labels.offsets:
        return replace(labels, name=column.name, values=values)
    save(written := new("offsets", len(starts), starts.dtype), starts)
    return replace(labels, name=column.name, values=values, offsets=written)


@numba.njit(nogil=True, cache=True)
def _copy(
    known: np.ndarray,
    first: int,
    offsets: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    row: int,
    start: int,
    out: np.ndarray,
) -> None:
    """Fill in those bytes of the output, from `start` on, that `known` has, from `first` on."""
    while starts[row] < start + len(out):
        shift = offsets[places[row]] - first - (starts[row] - start)
        low = max(starts[row] - start, 0, -shift)
        for byte in range(low, min(starts[row + 1] - start, len(out), len(known) - shift)):
            out[np.uint64(byte)] = known[np.uint64(byte + shift)]
        row += 1
