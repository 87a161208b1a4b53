"""Reserving several workers at once, so that two jobs cannot deadlock by each holding some."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client


@contextmanager
def leased(client: Client, job: str, workers: Collection[str]) -> Iterator[None]:
    """Wait until no earlier job has these workers, and hold them for the block.

    Jobs queue on the scheduler. One whose client has gone loses its place at once.
    """
    place = client.id, job, frozenset(workers)

    def is_first(leaving: bool, dask_scheduler: Any) -> bool:  # nested, and so sent by value
        queue = vars(dask_scheduler).setdefault("outcore_leases", [])
        if place not in queue:
            queue.append(place)
        ahead = (each for each in queue[: queue.index(place)] if each[0] in dask_scheduler.clients)
        first = all(place[2].isdisjoint(each[2]) for each in ahead)
        queue[:] = [each for each in queue if each[0] in dask_scheduler.clients]
        if leaving and place in queue:
            queue.remove(place)
        return first

    try:
        pause = 0.01
        while not client.run_on_scheduler(is_first, False):
            time.sleep(pause := min(1.5 * pause, 1))
        yield
    finally:
        with suppress(OSError):  # the scheduler is gone
            if client.status == "running":
                client.run_on_scheduler(is_first, True)
