"""The one path that all data takes, with every stage running at once:

    reader threads -> pinned ring -> copy in -> kernels -> copy out -> pinned ring -> writer threads

Readers and writers queue their own copies, so none waits for the calling thread, which only queues
kernels. Events keep the stages in order. Where the back end shares the host's memory, readers and
writers work on the kernels' own arrays, and nothing is copied.

A GPU takes the checksums of large chunks that reach it as they were stored, which spares the host's
cores. A load counts as there only once they are right.

`load` and `store` move arrays that have a place on the device. `feed` and `emit` do the same for a
stream of arrays, which take turns in the ring's slots there.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...chunked.arrays import OwedCheck, Region, Source, VerbatimRead, spans
from ..memory import Ring
from ..monitor import Gauges, Step
from ._backend import Array, Backend, Event, view
from ._lane import Lane, Slot, resolved

T = TypeVar("T")
R = TypeVar("R")
Use = Callable[[np.ndarray], object]  # fills an array on the host, or writes it


@dataclass(frozen=True)
class Load:
    """An array to bring to the device. A reader thread calls `fill` with room for it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fill: Use

    @classmethod
    def of(
        cls, source: Source, shape: tuple[int, ...], row: int, column: int = 0, dtype: Any = None
    ) -> "Load":
        dtype = source.dtype if dtype is None else np.dtype(dtype)
        return cls(shape, dtype, VerbatimRead(source, (Region(shape, row, column),)))


class Transfer(NamedTuple):
    """An array on its way in or out. Give it to `Pipeline.wait`."""

    step: Step
    copied: Future[Event]  # once its copy is queued, the event of that copy's end


class _Arrival(NamedTuple):
    """One of a feed's arrays, which the caller has not yet finished with."""

    place: Array
    source: Future[Event] | np.ndarray  # its reader's job, or its values in pinned memory
    free: Future[Event]  # the end of the kernels that use its slot before it does
    released: Future[Event]  # and the end of its own


class Pipeline:
    """Overlaps a stage's reads, copies, kernels and writes, through its rings of buffers.

    The inbound ring serves one `feed`, `map` or `apply` at a time, or else any number of loads.
    """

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
        self._in = Lane(inbound, host, device if self._copies else None)
        self._out = Lane(outbound, host, device if self._copies else None)
        self._arrivals: deque[_Arrival] = deque()
        self._writes: deque[Future[None]] = deque()

    # Arrays that have a place on the device. Each is contiguous, and no larger than a slot.

    def load(self, pieces: Iterable[tuple[Use, Array]]) -> list[Transfer]:
        """Start filling each place on the device, once the kernels queued so far have run."""
        self._end_feed()
        free = resolved(self._backend.mark())
        transfers = []
        for fill, place in pieces:
            self._gauges.count("compute", place.nbytes)
            job = self._in.threads.submit(self._read, fill, place, free)
            transfers.append(Transfer("read", job))
        return transfers

    def store(self, pieces: Iterable[tuple[Array, Use]]) -> list[Transfer]:
        """Start writing each device array, as the kernels queued so far will leave it."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
        ready, transfers = self._backend.mark(), []
        for array, write in pieces:
            transfers.append(Transfer("write", copied := Future()))
            self._writes.append(self._out.threads.submit(self._write, array, write, ready, copied))
        return transfers

    def wait(self, transfers: Iterable[Transfer]) -> None:
        """Kernels queued after this may read what was loaded, and overwrite what was stored."""
        for step, copied in transfers:
            self._check()
            self._backend.hold_kernels(until=self._result(copied, step))

    def drain(self) -> None:
        """Wait until all that was stored or emitted has been written."""
        while self._writes:
            self._result(self._writes.popleft(), "write")

    def _read(self, fill: Use, place: Array, free: Future[Event]) -> Event:
        copied = None
        if self._copies:
            with self._in.borrow() as slot:
                self._backend.wait(slot.copied)
                values = view(slot.memory, place.shape, place.dtype)
                owed = self._fill(fill, values, place)
                slot.copied = copied = self._backend.copy_in(values, place, after=free.result())
                if owed:
                    self._settle(owed, values, place, copied)
        else:
            fill(place)
        self._count("read", place)
        return copied

    def _fill(self, fill: Use, values: np.ndarray, place: Array) -> list[OwedCheck]:
        """Returns the checksums that are left to the device."""
        address = self._backend.address
        if isinstance(fill, VerbatimRead) and address(values) and address(place) % 4 == 0:
            return fill.deferring_checks(values)
        fill(values)
        return []

    def _settle(
        self, owed: list[OwedCheck], values: np.ndarray, place: Array, copied: Event
    ) -> None:
        arrived = place.reshape(-1).view("uint8")
        copies = [
            (
                each.values,
                arrived[each.values.ctypes.data - values.ctypes.data :][: len(each.values)],
            )
            for each in owed
        ]
        for each, checksum in zip(owed, self._backend.checksums(copies, copied), strict=True):
            each.settle(checksum)

    def _write(self, array: Array, write: Use, ready: Event, copied: Future[Event]) -> None:
        self._count("write", array)
        try:
            if self._copies:
                with self._out.borrow() as slot:
                    values = view(slot.memory, array.shape, array.dtype)
                    copied.set_result(self._backend.copy_out(array, values, after=ready))
                    self._backend.wait(copied.result())
                    write(values)
            else:
                write(array)
                copied.set_result(None)
        except BaseException as error:
            if not copied.done():
                copied.set_exception(error)
            raise

    def _count(self, step: Step, array: Array) -> None:
        self._gauges.count(step, array.nbytes)
        if self._copies:
            self._gauges.count("copy", array.nbytes)

    def _result(self, job: Future[R], step: Step) -> R:
        if not job.done():
            with self._gauges.waiting(step, self._backend.is_idle):
                job.result()
        return job.result()

    # Streams of arrays

    def feed(self, loads: Iterable[Load | np.ndarray]) -> Iterator[Array]:
        """Each load on the device, in order, and valid until the next is asked for.

        An array in place of a load must be in the workspace's pinned memory.
        """
        self._end_feed()
        loads = iter(loads)
        arrivals = self._arrivals = deque[_Arrival]()
        arrivals.extend(map(self._start, islice(loads, self._in.ahead)))
        while arrivals:
            place, source, free, released = arrivals[0]
            if isinstance(source, np.ndarray):
                self._gauges.count("copy", place.nbytes)
                source = resolved(self._backend.copy_in(source, place, after=free.result()))
            self.wait([Transfer("read", source)])
            self._gauges.count("compute", place.nbytes)
            more = len(arrivals) > 1
            yield place
            if not arrivals:
                assert not more and next(loads, None) is None, "the ring was taken during a feed"
                return
            arrivals.popleft()
            released.set_result(self._backend.mark())
            arrivals.extend(map(self._start, islice(loads, 1)))

    def _start(self, load: Load | np.ndarray) -> _Arrival:
        slot = next(self._in.turns)
        free, slot.free = slot.free, Future()
        if isinstance(load, np.ndarray) and not self._copies:
            return _Arrival(load, free, free, slot.free)
        place = view(slot.memory, load.shape, load.dtype)
        if isinstance(load, np.ndarray):
            return _Arrival(place, load, free, slot.free)
        job = self._in.threads.submit(self._read, load.fill, place, free)
        return _Arrival(place, job, free, slot.free)

    def _end_feed(self) -> None:
        """Free the slots of a feed that was not taken to its end, once its readers are done."""
        while self._arrivals:
            _, source, _, released = self._arrivals.popleft()
            if isinstance(source, Future) and not source.cancel():
                wait([source])
            released.set_result(self._backend.mark())

    @contextmanager
    def emit(self, shape: tuple[int, ...], dtype: Any, write: Use) -> Iterator[Array]:
        """Yield a device array to fill. Later, a writer thread calls `write` with its values."""
        slot = next(self._out.turns)
        self.wait([Transfer("write", slot.free)])
        yield (array := view(slot.memory, shape, dtype))
        slot.free = self.store([(array, write)])[0].copied

    @contextmanager
    def lend(self) -> Iterator[tuple[Array, Array]]:
        """Lend an inbound and an outbound slot, once the device has finished its queue."""
        self._end_feed()
        self.drain()
        self._backend.wait(self._backend.mark())
        landing, leaving = next(self._in.turns), next(self._out.turns)
        yield landing.memory, leaving.memory
        landing.free = resolved(self._backend.mark())

    def map(self, work: Callable[[T, np.ndarray], R], items: Iterable[T]) -> Iterator[R]:
        """For work that stays on the host: `work(item, bytes to use)` in the reader threads."""

        def run(item: T, slot: Slot) -> R:
            self._backend.wait(slot.copied)
            return work(item, slot.memory)

        self._end_feed()
        jobs = map(partial(self._in.threads.submit, run), items, cycle(self._in.host))
        ahead = deque(islice(jobs, len(self._in.host)))
        while ahead:
            self._check()
            yield ahead.popleft().result()
            ahead.extend(islice(jobs, 1))

    def address(self, values: np.ndarray) -> int:
        """Where a kernel finds the bytes of a slot that `map` has filled, until the next call."""
        if address := self._backend.address(values):
            return address
        array = view(next(self._in.turns).memory, values.shape, values.dtype)
        self._backend.hold_kernels(self._backend.copy_in(values, array, self._backend.mark()))
        return self._backend.address(array)

    def apply(
        self, work: Callable[[T, Array], object], items: Iterable[tuple[T, Array | Load]]
    ) -> None:
        """`work(item, its array on the device)` for each, in any order. Arrays are as for `feed`,
        or on the device already.

        A GPU spreads each call over its own cores. On the CPU, several threads call at once.
        """
        self._end_feed()
        items = list(items)
        if not self._copies:
            self._apply_in_threads(work, deque(items))
            return
        away = Load | np.ndarray
        arriving = self.feed(array for _, array in items if isinstance(array, away))
        for item, array in items:
            work(item, next(arriving) if isinstance(array, away) else array)
        self._end_feed()

    def _apply_in_threads(
        self, work: Callable[[T, Array], object], items: deque[tuple[T, Array | Load]]
    ) -> None:
        """`apply` on the CPU.

        Each thread takes its next item itself: waking one costs as much as a small item.
        """

        def take_turns(slot: Slot) -> None:
            try:
                while True:
                    self._check()
                    try:
                        item, array = items.popleft()
                    except IndexError:
                        return
                    if isinstance(load := array, Load):
                        began = time.perf_counter()
                        load.fill(array := view(slot.memory, load.shape, load.dtype))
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

    def hand_over(self, array: Array, write: Use) -> None:
        """Call `write` with a device vector's values: in a writer thread, if they fit a slot."""
        if array.nbytes > self._out.size:
            write(self.fetch(array))
            return
        with self.emit(array.shape, array.dtype, write) as values:
            values[...] = array

    def close(self) -> None:
        for arrival in self._arrivals:  # a reader may be waiting for its slot
            arrival.released.cancel()
        for lane in (self._in, self._out):
            lane.threads.shutdown(cancel_futures=True)
