"""The record of a job's finished work, kept in `OUT.partial` so that the job can resume."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..chunked._files import write_json
from ..chunked._store import FORMAT_VERSION


def fingerprint(*parts: Any) -> str:
    """A digest of all that decides a job's result."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, parts], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    """Named JSON entries, each a file that appears whole. Any worker may add one."""

    folder: Path

    def put(self, name: str, content: Any) -> None:
        write_json(self.folder / f"{name}.json", content)

    def get(self, name: str) -> Any:
        """An entry, or None if it is absent or was cut short by a power failure."""
        try:
            return json.loads((self.folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def entries(self, prefix: str) -> Iterator[Any]:
        for path in self.folder.glob(f"{prefix}*.json"):
            if (content := self.get(path.stem)) is not None:
                yield content

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
