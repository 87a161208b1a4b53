"""A unit's long tasks side by side, one to a thread, with their progress added up."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event, Lock
from typing import TypeVar

from ...clusters.executor import Workspace

T = TypeVar("T")
R = TypeVar("R")
# A task says how far it has come: as a fraction, in rows, and the bytes of its latest batch.
Tell = Callable[[float, int, int], None]


def in_lanes(
    task: Callable[[T, Tell], R], items: Sequence[T], threads: int, space: Workspace
) -> list[R]:
    """`task(item, tell)` for each item, in order.

    The error is that of the first item to have one, as with one thread. Later tasks stop when they
    next call `tell`, which is also where a cancelled job stops.
    """
    fractions, rows, lock = [0.0] * len(items), [0] * len(items), Lock()
    stopped = [Event() for _ in items]

    def run(number: int) -> R:
        def tell(fraction: float, done: int, nbytes: int) -> None:
            if stopped[number].is_set():
                raise CancelledError
            with lock:
                fractions[number], rows[number] = fraction, done
                note = f"{sum(rows):,} rows" if done else ""
                space.gauges.count("write", nbytes)
                space.progress(sum(fractions) / len(items), note, nbytes)

        try:
            if stopped[number].is_set():
                raise CancelledError
            value = task(items[number], tell)
        except BaseException:
            for event in stopped[number:]:
                event.set()
            raise
        fractions[number] = 1.0
        return value

    if min(threads, len(items)) <= 1:  # a new thread would keep memory of its own
        return list(map(run, range(len(items))))
    with ThreadPoolExecutor(threads, "outcore") as pool:
        return list(pool.map(run, range(len(items))))
