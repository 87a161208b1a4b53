"""An algorithm's vertex vectors: whole on the device or, in a grid, a slice at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked.arrays import ChunkedArray, Source, ceil_div, spans, whole_grains
from ....chunked.fs import remove
from ....clusters.device import Array, Load, view
from ....clusters.executor import Workspace
from ....clusters.memory import aligned
from ._kernels import engine_kernels
from ._plan import EnginePlan

Deliver = Callable[[np.ndarray, int], object]  # called in a thread with values and their row


class Vectors:
    def __init__(self, plan: EnginePlan, space: Workspace) -> None:
        vertices, self._space, self._piece = plan.workload.vertices, space, plan.piece
        self.slices = [slice(*span) for span in spans(0, vertices, plan.window or vertices)]
        self._homes: dict[str, np.ndarray] = {}  # in a grid, the whole vectors, in pinned memory
        rest = space.pinned
        for buffer in (vector.buffer(vertices) for vector in plan.workload.vectors if plan.window):
            self._homes[buffer.name] = view(rest, buffer.shape, buffer.dtype)
            rest = rest[aligned(buffer.nbytes) :]

    def room(self, name: str, part: slice) -> Array:
        """Where a slice goes on the device. It is valid until the vector's next slice."""
        array = self._space.arrays[name]
        return array[: part.stop - part.start] if self._homes else array

    def show(self, name: str, part: slice) -> Array:
        """`room`, with the slice's values in it."""
        array, backend = self.room(name, part), self._space.backend
        if self._homes:
            backend.hold_kernels(backend.copy_in(self._homes[name][part], array, backend.mark()))
        return array

    def save(self, name: str, part: slice) -> None:
        """Keep what was put in `room`."""
        if self._homes:
            backend = self._space.backend
            array, home = self.room(name, part), self._homes[name][part]
            backend.wait(backend.copy_out(array, home, after=backend.mark()))

    def windows(
        self, *names: str, changes: Collection[str] = ()
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Each slice, with the vectors' values in it. Only those named in `changes` may change."""
        for part in self.slices:
            yield part, [self.show(name, part) for name in names]
            for name in changes:
                self.save(name, part)

    def pieces(
        self, *names: str, changes: Collection[str] = ()
    ) -> Iterator[tuple[slice, list[Array]]]:
        """`windows`, in pieces short enough for the temporaries of array expressions."""
        for part, arrays in self.windows(*names, changes=changes):
            for start, stop in spans(0, part.stop - part.start, self._piece):
                place = slice(part.start + start, part.start + stop)
                yield place, [array[start:stop] for array in arrays]

    def fill(self, name: str, value: float) -> None:
        self.whole(name).fill(value)

    def load(self, name: str, source: Source) -> None:
        """`source` is 1-D: a vector's rows, end to end."""
        flat = self.whole(name).reshape(-1)
        if self._homes:
            step = _step(self._space, source, flat)
            self._in_threads(lambda a, b: source.read(flat[a:b], a), len(flat), step)
        else:
            load_into(self._space, flat, source)

    def store(self, name: str, target: ChunkedArray) -> None:
        """The reverse of `load`. A chunk must fit an outbound slot."""
        flat, pipeline = self.whole(name).reshape(-1), self._space.pipeline
        if self._homes:
            self._in_threads(lambda a, b: target.write(flat[a:b], a), len(flat), target.chunks[0])
            return
        for start, stop in spans(0, len(flat), target.chunks[0]):
            with pipeline.emit(
                (stop - start,), flat.dtype, partial(target.write, row=start)
            ) as out:
                out[...] = flat[start:stop]
        pipeline.drain()

    def write(self, name: str, path: Path) -> None:
        """`store`, as an array of its own."""
        whole = self.whole(name)
        chunks = (self._space.buffers.outbound.size // max(8, whole.itemsize),)
        remove(path)  # an earlier try may have had other chunks
        self.store(name, array := ChunkedArray.new(path, (whole.size,), chunks, whole.dtype))
        array.write_metadata()

    def gather(
        self, numbers: Source, step: int, columns: Sequence[tuple[str, int, Deliver]]
    ) -> None:
        """Deliver each (vector, column) in the order of `numbers`, `step` values at a time."""
        vectors = [(self.whole(name), column, deliver) for name, column, deliver in columns]
        (count,), pipeline = numbers.shape, self._space.pipeline
        if self._homes:

            def on_host(start: int, stop: int) -> None:
                numbers.read(wanted := np.empty(stop - start, numbers.dtype), start)
                for array, column, deliver in vectors:
                    deliver(array.reshape(count, -1)[wanted, column], start)

            self._in_threads(on_host, count, step)
            return
        gather, pieces = engine_kernels(self._space.device).gather, list(spans(0, count, step))
        loads = (Load.of(numbers, (stop - start,), start) for start, stop in pieces)
        for wanted, (start, _) in zip(pipeline.feed(loads), pieces, strict=True):
            for array, column, deliver in vectors:
                with pipeline.emit(
                    wanted.shape, array.dtype, partial(_call, deliver, start)
                ) as out:
                    gather(array.reshape(count, -1), column, wanted, out)
        pipeline.drain()

    def whole(self, name: str) -> Array:
        """On the device or, in a grid, on the host."""
        if not self._homes:
            return self._space.arrays[name]
        self._space.backend.wait(self._space.backend.mark())  # no copy may still be reading it
        return self._homes[name]

    def _in_threads(self, work: Callable[[int, int], object], count: int, step: int) -> None:
        for _ in self._space.pipeline.map(lambda span, _: work(*span), spans(0, count, step)):
            pass


def load_into(space: Workspace, array: Array, source: Source, row: int = 0) -> None:
    """Fill a 1-D array on the device from this row on."""
    load_all(space, [(array, source)], row)


def load_all(space: Workspace, pairs: Iterable[tuple[Array, Source]], row: int = 0) -> None:
    """`load_into` for several arrays, all read at once.

    Values of another type are converted on the device, so that readers only copy whole chunks.
    """
    straight, converted = [], []
    for array, source in pairs:
        for start, stop in spans(row, row + len(array), _step(space, source, array)):
            load, place = Load.of(source, (stop - start,), start), array[start - row : stop - row]
            (straight if load.dtype == array.dtype else converted).append((load, place))
    space.pipeline.wait(space.pipeline.load((load.fill, place) for load, place in straight))
    arriving = space.pipeline.feed(load for load, _ in converted)
    for piece, (_, place) in zip(arriving, converted, strict=True):
        place[...] = piece


def _step(space: Workspace, source: Source, array: Array) -> int:
    widest = max(source.dtype.itemsize, array.itemsize)
    shared = max(ceil_div(len(array), space.buffers.inbound.slots), source.grain[0], 1 << 18)
    return whole_grains(min(space.buffers.outbound.size // widest, shared), source.grain[0])


def _call(deliver: Deliver, row: int, values: np.ndarray) -> None:
    deliver(values, row)
