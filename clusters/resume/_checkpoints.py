"""State that a long task holds in memory, saved now and then for whichever task comes after it."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
from dask.utils import parse_timedelta

from ...chunked.fs import names_in, remove
from ._record import Record


class SavedState(NamedTuple):
    """A checkpoint: its folder of files, and the state that was saved with them."""

    folder: Path
    state: Any


class Checkpoints:
    """Saves a task's checkpoints at intervals, and finds the latest.

    It is made on the client. Its clock starts again in each task that it is sent to.
    """

    def __init__(self, folder: Path) -> None:
        self._record, self._since = Record(folder), time.monotonic()
        self._seconds = parse_timedelta(dask.config.get("outcore.checkpoint", 30))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _since=time.monotonic())

    def latest(self) -> SavedState | None:
        return self._record.get("latest")

    @property
    def due(self) -> bool:
        return time.monotonic() - self._since >= self._seconds

    @contextmanager
    def saving(self, state: Any) -> Iterator[Path]:
        """Yield a folder to fill, which then becomes the latest checkpoint.

        The one before it is kept too, since a task that takes over may be about to read it.
        """
        last = self.latest()
        older = set(names_in(self._record.folder)) - {"latest", last and last.folder.name}
        yield (folder := self._record.folder / uuid.uuid4().hex[:12])
        self._record.put("latest", SavedState(folder, state))
        for name in older:
            remove(self._record.folder / name)
        self._since = time.monotonic()

    def clear(self) -> None:
        remove(self._record.folder / "latest")
        remove(self._record.folder)
