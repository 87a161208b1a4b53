"""What a flow remembers between runs, in the folder `FLOW.runs` beside its file."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import locket

from ...chunked import OutputError, StoreError
from ...chunked.errors import AlreadyRunning
from ...chunked.fs import as_path, replacing, sync
from ..io import RowDigest

_VERSION = 2
_SINCE_2 = "contents", "renamed", "histories", "snapshots", "latest"


class Ledger:
    def __init__(self, file: Path) -> None:
        self._home, self.folder = file.parent, file.with_suffix(".runs")
        self._file, self._path = file, self.folder / "ledger.json"
        self.outputs: dict[str, Any] = {}  # how each was made, or None while it is being written
        self.steps: dict[str, Any] = {}  # for each: its newest output, or else its last recipe
        self.digests: dict[str, Any] = {}  # for each batch of changes: its identity and digest
        self.contents: dict[str, Any] = {}  # the same, for each input of any other step
        self.renamed: dict[str, Any] = {}  # by role and new name: its digest, and the original's
        self.histories: dict[str, Any] = {}  # the batches of each graph that the flow imports
        self.snapshots: dict[str, Any] = {}  # by a graph's id and a date: its newest then
        self.latest: str | None = None  # the last date for which a step ran, but for backfills
        self._rows: dict[str, RowDigest] = {}
        self._locked, self._stored = False, ""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its holder dies."""
        self.folder.mkdir(exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locket.lock_file(str(self.folder / "lock"), timeout=0))
            except locket.LockError:
                raise AlreadyRunning(
                    f"another run of {self._file} is under way. Wait for it to end."
                ) from None
            self.load()
            self._locked = True
            yield

    def load(self) -> None:
        if not self._path.exists():
            return
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] > _VERSION:
                raise OutputError(f"{self._path} is from a later outcore. Upgrade outcore.")
            self.outputs, self.steps = dict(stored["outputs"]), dict(stored["steps"])
            self.digests = dict(stored["digests"])
            for name in _SINCE_2 if stored["version"] > 1 else ():
                setattr(self, name, stored[name])
            self._stored = json.dumps(self._tables)
        except (ValueError, KeyError, TypeError):
            raise StoreError(
                f"{self._path} is damaged. Restore it; or remove it, and the flow's outputs."
            ) from None

    @property
    def changed(self) -> bool:
        """Since it was loaded or saved."""
        return json.dumps(self._tables) != self._stored

    def save(self) -> None:
        write_durably(self._path, {"version": _VERSION, **self._tables})
        self._stored = json.dumps(self._tables)

    @property
    def _tables(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("outputs", "steps", "digests", *_SINCE_2)}

    def rows_of(self, digest: str) -> RowDigest | None:
        """Of the batch whose bytes have this digest. Each is written once, to a file of its own."""
        if digest not in self._rows and (path := self.folder / "rows" / digest).is_file():
            try:
                self._rows[digest] = RowDigest.decode(json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                raise StoreError(f"{path} is damaged. Restore it, or remove it.") from None
        return self._rows.get(digest)

    def note_rows(self, digest: str, rows: RowDigest) -> None:
        self._rows[digest] = rows
        if self._locked:  # a dry run writes nothing
            (self.folder / "rows").mkdir(exist_ok=True)
            write_durably(self.folder / "rows" / digest, rows.encode())

    def path_of(self, name: str) -> Path:
        return as_path(name if "://" in name else os.path.join(self._home, name))


def write_durably(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1))
        sync(draft)
