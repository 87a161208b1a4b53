"""Removing scratch while a job goes on.

What goes early frees the disk for the result, and may never leave the page cache. Deleting blocks
that have reached the disk can take longer than sorting them did.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...chunked.fs import remove

_THREADS = 8


class Sweeper:
    """Whatever it fails to remove goes with the rest of the scratch."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "outcore-sweep")

    def discard(self, paths: Iterable[Path]) -> None:
        """Nothing may be written under these names again."""
        paths = list(paths)
        for first in range(min(_THREADS, len(paths))):
            self._threads.submit(list, map(remove, paths[first::_THREADS]))

    def close(self) -> None:
        self._threads.shutdown()
