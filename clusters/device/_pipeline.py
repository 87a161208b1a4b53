"""The one path that all data takes, with every stage running at once:

    reader threads -> pinned ring -> copy in -> kernels -> copy out -> pinned ring -> writer threads

The calling thread only queues work; events keep the stages in order. Where the back end shares the
host's memory, kernels work on the rings themselves and nothing is copied.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np

from ...chunked.arrays import Source, spans
from ..memory import Ring
from ..monitor import Gauges, Step
from ._backend import Array, Backend, Event

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Load:
    """An array to bring to the device. A reader thread calls `fill` with room for it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fill: Callable[[np.ndarray], object]

    @classmethod
    def of(
        cls, source: Source, shape: tuple[int, ...], row: int, column: int = 0, dtype: Any = None
    ) -> "Load":
        dtype = source.dtype if dtype is None else np.dtype(dtype)
        return cls(shape, dtype, partial(source.read, row=row, column=column))


@dataclass
class _Slot:
    """One transfer buffer of a ring."""

    memory: Array
    free: Event = None  # the end of the device's last use of it
    job: Future[Any] | None = None  # the thread that has it

    def view(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return view(self.memory, shape, dtype)


def view(memory: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """The start of a byte buffer as an array."""
    return memory[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


class _Lane:
    """One direction's slots and threads."""

    def __init__(
        self, ring: Ring, host: Callable[[int], Array], device: Callable[[int], Array] | None
    ) -> None:
        self.size = ring.size
        self.host = [_Slot(host(ring.size)) for _ in range(ring.slots)]
        slots = [_Slot(device(ring.size)) for _ in range(ring.device_slots)] if device else []
        self.turns, self.device_turns = cycle(self.host), cycle(slots)
        self.threads = ThreadPoolExecutor(max(1, ring.slots), "outcore")


class Pipeline:
    """Overlaps a stage's reads, copies, kernels and writes, through its rings of buffers."""

    def __init__(
        self,
        backend: Backend,
        inbound: Ring,
        outbound: Ring,
        host: Callable[[int], Array],
        device: Callable[[int], Array],
        check: Callable[[], None],
        gauges: Gauges,
    ) -> None:
        """`host` and `device` allocate bytes; `check` raises once the job has been cancelled."""
        self._backend, self._check, self._gauges = backend, check, gauges
        self._copies = not backend.shares_memory
        self._in = _Lane(inbound, host, device if self._copies else None)
        self._out = _Lane(outbound, host, device if self._copies else None)

    def feed(self, loads: Iterable[Load | np.ndarray]) -> Iterator[Array]:
        """Each load on the device, in order, and valid until the next is asked for.

        An array in place of a load must be in the workspace's pinned memory. Run one feed at a
        time, to its end.
        """
        loads = iter(loads)
        ahead = deque(self._start(load) for load in islice(loads, len(self._in.host)))
        while ahead:
            self._check()
            slot, values = ahead.popleft()
            if slot.job:
                self._finish(slot.job, "read")
                self._gauges.count("read", values.nbytes)
            self._gauges.count("compute", values.nbytes)
            if self._copies:
                self._gauges.count("copy", values.nbytes)
                landing = next(self._in.device_turns)
                array = landing.view(values.shape, values.dtype)
                copied = self._backend.upload(values, array, after=landing.free)
                slot.free = copied if slot.job else slot.free
                yield array
                landing.free = self._backend.mark()
            else:
                yield values
            ahead.extend(self._start(load) for load in islice(loads, 1))

    def _start(self, load: Load | np.ndarray) -> tuple[_Slot, np.ndarray]:
        slot = next(self._in.turns)
        slot.job = None
        if isinstance(load, np.ndarray):
            return slot, load
        values = slot.view(load.shape, load.dtype)
        slot.job = self._in.threads.submit(self._after, slot.free, load.fill, values)
        return slot, values

    @contextmanager
    def emit(
        self, shape: tuple[int, ...], dtype: Any, write: Callable[[np.ndarray], object]
    ) -> Iterator[Array]:
        """Yield a device array to fill. Later, a writer thread calls `write` with its values."""
        self._check()
        slot = next(self._out.turns)
        if slot.job:
            self._finish(slot.job, "write")
        values = slot.view(shape, dtype)
        self._gauges.count("write", values.nbytes)
        if self._copies:
            self._gauges.count("copy", values.nbytes)
            leaving = next(self._out.device_turns)
            self._backend.hold_kernels(until=leaving.free)
            array = leaving.view(shape, dtype)
            yield array
            slot.free = leaving.free = self._backend.download(array, values)
        else:
            yield values
        slot.job = self._out.threads.submit(self._after, slot.free, write, values)

    def drain(self) -> None:
        """Wait until all that was emitted has been written."""
        for slot in self._out.host:
            if slot.job:
                self._finish(slot.job, "write")
                slot.job = None

    def _finish(self, job: Future[Any], step: Step) -> None:
        if not job.done():
            with self._gauges.waiting(step, self._backend.is_idle):
                job.result()
        job.result()

    @contextmanager
    def lend(self) -> Iterator[tuple[Array, Array]]:
        """Lend an inbound and an outbound slot, once the device has finished its queue."""
        self.drain()
        self._backend.wait(self._backend.mark())
        lanes = self._in, self._out
        landing, leaving = (next(e.device_turns if self._copies else e.turns) for e in lanes)
        yield landing.memory, leaving.memory
        landing.free = self._backend.mark()

    def map(self, work: Callable[[T, np.ndarray], R], items: Iterable[T]) -> Iterator[R]:
        """For work that stays on the host: `work(item, bytes to use)` in the reader threads."""

        def start(item: T) -> Future[R]:
            slot = next(self._in.turns)
            return self._in.threads.submit(self._after, slot.free, partial(work, item), slot.memory)

        items = iter(items)
        ahead = deque(start(item) for item in islice(items, len(self._in.host)))
        while ahead:
            self._check()
            yield ahead.popleft().result()
            ahead.extend(start(item) for item in islice(items, 1))

    def address(self, values: np.ndarray) -> int:
        """Where a kernel finds the bytes of a slot that `map` has filled, until the next call."""
        if address := self._backend.address(values):
            return address
        array = next(self._in.device_turns).view(values.shape, values.dtype)
        self._backend.upload(values, array, after=self._backend.mark())
        return self._backend.address(array)

    def apply(
        self, work: Callable[[T, Array], object], items: Iterable[tuple[T, Array | Load]]
    ) -> None:
        """`work(item, its array on the device)` for each, in any order. Arrays are as for `feed`,
        or on the device already.

        A GPU spreads each call over its own cores. On the CPU, several threads call at once.
        """
        items = list(items)
        if not self._copies:
            self._apply_in_threads(work, deque(items))
            return
        away = Load | np.ndarray
        arriving = self.feed(array for _, array in items if isinstance(array, away))
        for item, array in items:
            work(item, next(arriving) if isinstance(array, away) else array)
        next(arriving, None)  # ends the feed, which frees the last slot

    def _apply_in_threads(
        self, work: Callable[[T, Array], object], items: deque[tuple[T, Array | Load]]
    ) -> None:
        """`apply` on the CPU.

        Each thread takes its next item itself: waking one costs as much as a small item.
        """

        def take_turns(slot: _Slot) -> None:
            try:
                while True:
                    self._check()
                    try:
                        item, array = items.popleft()
                    except IndexError:
                        return
                    if isinstance(load := array, Load):
                        began = time.perf_counter()
                        load.fill(array := slot.view(load.shape, load.dtype))
                        lost = (time.perf_counter() - began) / (1 + len(others))
                        self._gauges.count("read", array.nbytes, lost)
                        self._gauges.count("compute", array.nbytes)
                    work(item, array)
            finally:
                items.clear()  # after an error, the others stop too

        own, *others = self._in.host[: max(1, len(items))]
        helpers = [self._in.threads.submit(take_turns, slot) for slot in others]
        take_turns(own)
        for helper in helpers:
            helper.result()

    def send(self, values: np.ndarray) -> Iterator[tuple[slice, Array]]:
        """Copy a host vector to the device in pieces, and yield each with its slice."""
        places = [slice(*span) for span in spans(0, len(values), self._in.size // values.itemsize)]
        loads = (
            Load(values[p].shape, values.dtype, partial(np.copyto, src=values[p])) for p in places
        )
        for piece, place in zip(self.feed(loads), places, strict=True):
            yield place, piece

    def fetch(self, array: Array) -> np.ndarray:
        """A copy of a device vector on the host."""
        values = np.empty(len(array), array.dtype)
        for start, stop in spans(0, len(array), self._out.size // array.itemsize):
            deliver = partial(np.copyto, values[start:stop])
            with self.emit((stop - start,), array.dtype, deliver) as piece:
                piece[...] = array[start:stop]
        self.drain()
        return values

    def hand_over(self, array: Array, write: Callable[[np.ndarray], object]) -> None:
        """Call `write` with a device vector's values: in a writer thread, if they fit a slot."""
        if array.nbytes > self._out.size:
            write(self.fetch(array))
            return
        with self.emit(array.shape, array.dtype, write) as values:
            values[...] = array

    def close(self) -> None:
        for lane in (self._in, self._out):
            lane.threads.shutdown(cancel_futures=True)

    def _after(self, event: Event, use: Callable[[np.ndarray], R], values: np.ndarray) -> R:
        self._backend.wait(event)
        return use(values)
