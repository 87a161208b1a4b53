"""What a flow remembers between runs, in the folder `FLOW.runs` beside its file."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import locket

from ...chunked import OutputError, StoreError
from ...chunked._files import as_path, replacing, sync

_VERSION = 2
_SINCE_2 = "contents", "rows", "renamed", "histories", "snapshots", "latest"


class Ledger:
    def __init__(self, file: Path) -> None:
        self._home, self.folder = file.parent, file.with_suffix(".runs")
        self._file, self._path = file, self.folder / "ledger.json"
        self.outputs: dict[str, Any] = {}  # how each was made, or None while it is being written
        self.steps: dict[str, Any] = {}  # for each: its newest output, or else its last recipe
        self.digests: dict[str, Any] = {}  # for each batch of changes: its identity and digest
        self.contents: dict[str, Any] = {}  # the same, for each input of any other step
        self.rows: dict[str, Any] = {}  # by a batch's digest: the digest of its rows
        self.renamed: dict[str, Any] = {}  # by role and new name: its digest, and the original's
        self.histories: dict[str, Any] = {}  # the batches of each graph that the flow imports
        self.snapshots: dict[str, Any] = {}  # by a graph's id and a date: its newest then
        self.latest: str | None = None  # the last date for which a step ran, but for backfills

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its holder dies."""
        self.folder.mkdir(exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(locket.lock_file(str(self.folder / "lock"), timeout=0))
            except locket.LockError:
                raise OutputError(
                    f"another run of {self._file} is under way. Wait for it to end."
                ) from None
            self.load()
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
        except (ValueError, KeyError, TypeError):
            raise StoreError(
                f"{self._path} is damaged. Restore it; or remove it, and the flow's outputs."
            ) from None

    def save(self) -> None:
        tables = {name: getattr(self, name) for name in ("outputs", "steps", "digests", *_SINCE_2)}
        write_durably(self._path, {"version": _VERSION, **tables})

    def path_of(self, name: str) -> Path:
        return as_path(name if "://" in name else os.path.join(self._home, name))


def write_durably(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1))
        sync(draft)
