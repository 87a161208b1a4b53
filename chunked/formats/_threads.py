"""Work done by several threads, whose results come in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import Queue
from threading import Event
from typing import Any, TypeVar

from ..arrays import ceil_div

T = TypeVar("T")
R = TypeVar("R")

_BATCH_BYTES = 16 << 20
_DONE: Any = object()


def in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """As `map`. Each thread is at most two items ahead of the caller."""
    items = iter(items)
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, "outcore")
    try:
        ahead = deque(pool.submit(work, item) for item in islice(items, 2 * threads))
        while ahead:
            done = ahead.popleft().result()
            ahead.extend(pool.submit(work, item) for item in islice(items, 1))
            yield done
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(
    readers: Iterable[Callable[[int], Iterator[T]]], threads: int, nbytes: int
) -> Generator[T, None, None]:
    """The batches of each reader in turn, while other threads run the readers that come next.

    A reader is called with the size of a batch. The waiting batches take about `nbytes` in all.
    """
    readers = iter(readers)
    if threads == 1:
        for reader in readers:
            yield from reader(nbytes)
        return
    share = max(1, nbytes // threads)
    depth, stopped = ceil_div(share, _BATCH_BYTES), Event()

    def run(reader: Callable[[int], Iterator[T]], queue: Queue[T]) -> None:
        try:
            for batch in reader(share // depth):
                queue.put(batch)
                if stopped.is_set():
                    break
        finally:
            queue.put(_DONE)

    def start(reader: Callable[[int], Iterator[T]]) -> tuple[Queue[T], Future[None]]:
        queue: Queue[T] = Queue(depth)
        return queue, pool.submit(run, reader, queue)

    running: deque[tuple[Queue[T], Future[None]]] = deque()
    with ThreadPoolExecutor(threads, "outcore") as pool:
        try:
            running.extend(map(start, islice(readers, threads)))
            while running:
                while (batch := running[0][0].get()) is not _DONE:
                    yield batch
                running.popleft()[1].result()
                running.extend(map(start, islice(readers, 1)))
        finally:
            stopped.set()
            for queue, _ in running:
                while queue.get() is not _DONE:
                    pass
