"""The record of a job's finished work, kept in `OUT.partial` so that the job can resume."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastcrc.crc32 import iscsi as crc32c

from ...chunked.fs import names_in, replacing
from ...chunked.stores import FORMAT_VERSION
from ._descriptions import describe, rebuild


def fingerprint(*parts: Any) -> str:
    """A digest of all that decides a job's result."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, parts], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    """Named entries, each a file that appears whole. Any worker may add one."""

    folder: Path

    def put(self, name: str, content: Any) -> None:
        text = json.dumps(describe(content)).encode()
        with replacing(self.folder / name) as draft:
            draft.write_bytes(text + crc32c(text).to_bytes(4, "little"))

    def get(self, name: str, default: Any = None) -> Any:
        """An entry, unless it is absent, cut short by a power failure, or another version's."""
        try:
            stored = (self.folder / name).read_bytes()
        except FileNotFoundError:
            return default
        if len(stored) <= 4 or stored[-4:] != crc32c(stored[:-4]).to_bytes(4, "little"):
            return default
        try:
            return json.loads(stored[:-4], object_hook=rebuild)
        except (ValueError, ImportError, AttributeError, TypeError):
            return default

    def names(self, prefix: str) -> list[str]:
        return [name for name in names_in(self.folder) if name.startswith(prefix)]

    def entries(self, prefix: str) -> Iterator[Any]:
        return (entry for entry in map(self.get, self.names(prefix)) if entry is not None)
