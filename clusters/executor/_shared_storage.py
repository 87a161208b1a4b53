"""Whether a worker sees the same storage as the client."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...chunked.errors import first_line
from ...chunked.fs import stamp

_PATIENCE = 3  # seconds: a network file system may be late with a new file


class SharedFile(NamedTuple):
    """A file that every worker must see, with the stamp that the client sees."""

    file: Path
    stamp: str
    shown: str  # what it stands for, in a message

    @classmethod
    def of(cls, file: Path, shown: str) -> "SharedFile":
        return cls(file, stamp(file.stat()), shown)


async def first_unseen(shared_files: Sequence[SharedFile]) -> str | None:
    """On a worker: a message about the first file that it does not see, or None."""
    return await asyncio.to_thread(lambda: next(filter(None, map(_fault, shared_files)), None))


def _fault(shared_file: SharedFile) -> str | None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            if stamp(shared_file.file.stat()) == shared_file.stamp:
                return None
            how = "another file has its name there"
        except OSError as error:
            how = error.strerror or first_line(error)
        if time.monotonic() > deadline:
            return (
                f"does not see {shared_file.shown} ({how}). The input, the output and --scratch "
                "must be on storage that all workers share, under the same names."
            )
        time.sleep(0.2)
