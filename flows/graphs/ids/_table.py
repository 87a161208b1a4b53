"""A hash table on the device that gives each id a code, and is saved in the order of its ids."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....chunked.arrays import ChunkedArray, Source, ceil_div, spans
from ....chunked.columns import Column
from ....chunked.fs import remove
from ....clusters.device import Array
from ....clusters.executor import Workspace
from ...sorting import sort_kernels
from ._arrays import Ids, TableArrays
from ._kernels import id_kernels
from ._plan import TablePlan
from ._types import is_bytes

_WORTH_A_THREAD = 1 << 14  # ids
MOST_COUNTED = 0xFFFFFFFF

Fill = Callable[[int, Array], object]  # puts an array's values, from a row on, in a device array


@dataclass(frozen=True)
class Dictionary:
    """What a table held."""

    folder: Path  # the table's, for whatever is written in its codes
    ids: Column  # ascending
    counts: ChunkedArray  # how often each came
    places: Source  # by code, each one's place among `ids`


class IdTable:
    """Codes depend on the order in which threads run, so no two tables share a `folder`."""

    def __init__(self, plan: TablePlan, parent: Path, space: Workspace) -> None:
        self._plan, self._parent, self._space = plan, parent, space
        self._kernels = id_kernels(space.device)
        self._threads = ThreadPoolExecutor(plan.threads, "outcore")
        self.saved: list[Dictionary] = []
        self._clear()

    def make_room(self, count: int, nbytes: int) -> None:
        """For so many ids, which may all be new. A full table is saved, and starts again."""
        plan = self._plan

        def is_full() -> bool:
            return self._count + count > plan.capacity or self._bytes + nbytes > plan.nbytes

        def is_crowded() -> bool:
            return 2 * (self._count + count) > self._size

        if is_full() or is_crowded():
            self._measure()
        if is_full() or self._seen + count > MOST_COUNTED:
            self.saved = self.dictionaries()
            self._clear()
        if is_crowded():
            self._size = min(5 * (self._count + count), 3 * plan.capacity)
            (table := self._arrays()).slots.fill(0)
            self._spread(partial(self._kernels.index, table), self._count)
        # Asking the device would make it wait for the next copy, so these are upper bounds.
        self._count, self._bytes = self._count + count, self._bytes + nbytes
        self._seen += count

    def intern(self, ids: Ids, codes: Array, stride: int = 1) -> None:
        """Count ids for which room has been made, and put their codes in `codes[::stride]`."""
        table = self._arrays()

        def some(start: int, stop: int) -> None:
            self._kernels.intern(table, ids.part(start, stop), codes[start * stride :], stride)

        self._spread(some, ids.rows)

    def dictionaries(self) -> list[Dictionary]:
        """Those that are `saved`, and the table as it is now. Its codes stay as they are.

        The copy that this writes lasts until it has been called twice more.
        """
        self._measure()
        if not self._count:
            return [*self.saved]
        self._copies += 1
        remove(self._folder_of(self._copies - 2))
        written = self._write()
        self._space.pipeline.drain()
        self._size = 0  # sorting has overwritten the slots
        return [*self.saved, written]

    def close(self) -> None:
        self._threads.shutdown()

    def _clear(self) -> None:
        self.folder = self._parent / uuid.uuid4().hex[:12]
        self._count = self._bytes = self._seen = self._size = self._copies = 0
        self._space.arrays["id totals"].fill(0)

    def _folder_of(self, copy: int) -> Path:
        return self._parent / f"{self.folder.name}-{copy}"

    def _measure(self) -> None:
        self._count, self._bytes = divmod(int(self._space.arrays["id totals"][0]), 1 << 36)

    def _arrays(self) -> TableArrays:
        arrays, unused = self._space.arrays, 64 - self._plan.hash_bits
        slots = arrays["id work"][: 8 * self._size].view(np.uint64)
        rest = (arrays[f"id {name}"] for name in ("values", "offsets", "counts", "totals"))
        return TableArrays(slots, *rest, hash_mask=(1 << 64) - (1 << unused))

    def _spread(self, work: Callable[[int, int], None], count: int) -> None:
        """A GPU spreads one call over its own cores."""
        step = max(_WORTH_A_THREAD, ceil_div(count, self._plan.threads))
        if self._space.device == "cpu" and count > step:
            list(self._threads.map(lambda span: work(*span), spans(0, count, step)))
        elif count:
            work(0, count)

    def _write(self) -> Dictionary:
        kind, count, table = self._plan.kind, self._count, self._arrays()
        sorter, work = sort_kernels(self._space.device), self._space.arrays["id work"]

        def gathered(name: str, values: Array) -> ChunkedArray:
            def fill(row: int, out: Array) -> None:
                sorter.gather(values, order[row : row + len(out)], out)

            return self._emit(name, count, values.dtype, fill)

        if is_bytes(kind):
            known = Ids(table.values[: self._bytes], table.offsets[: count + 1])
            order = self._kernels.order_bytes(known, work)
            places = self._space.arrays["id places"][: count + 1]
            self._kernels.measure(known.offsets, order, places)
            spell = partial(self._kernels.spell, known, order, places)
            text = self._emit("values", self._bytes, np.dtype("uint8"), spell)
            ids = Column("vertex", kind, text, offsets=self._copy("offsets", places))
        else:
            values = table.values[: 8 * count].view("uint64" if kind == pa.uint64() else "int64")
            order = sorter.order([(values, False)], work)
            ids = Column("vertex", kind, gathered("values", values))
        counts = gathered("counts", table.counts)
        self._kernels.invert(order, inverse := work[: 4 * count].view(np.uint32))
        return Dictionary(self.folder, ids, counts, self._copy("places", inverse))

    def _copy(self, name: str, values: Array) -> ChunkedArray:
        array = self._array(name, len(values), values.dtype)
        chunks = spans(0, len(values), array.chunks[0])
        self._space.pipeline.store((values[a:b], partial(array.write, row=a)) for a, b in chunks)
        return array

    def _emit(self, name: str, length: int, dtype: np.dtype, fill: Fill) -> ChunkedArray:
        array = self._array(name, length, dtype)
        for start, stop in spans(0, length, array.chunks[0]):
            write = partial(array.write, row=start)
            with self._space.pipeline.emit((stop - start,), dtype, write) as out:
                fill(start, out)
        return array

    def _array(self, name: str, length: int, dtype: np.dtype) -> ChunkedArray:
        chunk = self._space.buffers.outbound.size // dtype.itemsize
        return ChunkedArray.new(self._folder_of(self._copies) / name, (length,), (chunk,), dtype)
