"""An output is built in `OUT.partial` and renamed into place, so no half of one is ever seen."""

import os
import re
from contextlib import ExitStack, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import locket
import pyarrow as pa

from ..errors import OutputError
from ._files import as_path, is_zarr, names_in, remove, sync, sync_all, walk
from ._permissions import inherit, narrow

FORMATS = (".zarr", ".parquet", ".csv", ".jsonl", ".arrow", ".npy")
PARTS = "/"  # the format of a folder of Parquet parts
WORK = "work-"  # starts the name of a job's folder in `OUT.partial`
MAKER = "(build outcore)"  # ends `created_by` in the footers of our Parquet files
_ALIASES = {".ndjson": ".jsonl", ".feather": ".arrow"}
_CODECS = {".gz": "gzip", ".zst": "zstd"}  # of text
_PART = re.compile(r"part-[\d_]+\.parquet")
_LITTER = re.compile(r"\.DS_Store|\.directory|\._.*")  # of file managers
# A True for `overwrite` that says the caller wrote what is there, so parts need not say so.
OWN: Any = IntEnum("Overwrite", "OWN")(1)


def format_of(name: str) -> str:
    """The format that an output's name stands for. Compressed text has that of plain text."""
    path = as_path(name)
    if path.suffix.lower() != ".zarr" and name.endswith(("/", os.sep)):
        return PARTS
    suffix = (path.with_suffix("") if codec_of(name) else path).suffix.lower()
    suffix = _ALIASES.get(suffix, suffix)
    if suffix not in ((".csv", ".jsonl") if codec_of(name) else FORMATS):
        raise OutputError(
            f"{name} does not name a format. End it with {', '.join(FORMATS)}, "
            "or / for a folder of Parquet parts. CSV and JSON Lines may add .gz or .zst."
        )
    return suffix


def codec_of(name: str) -> str | None:
    """How a text file of this name is compressed."""
    return _CODECS.get(as_path(name).suffix.lower())


class Output:
    """A file or a store that is built aside, and then committed by a rename.

    Making one only checks the name. `begin` makes the folder and locks it.
    """

    _LEFT: frozenset[str] = frozenset()  # names in `partial` that may outlast its lock

    def __init__(
        self,
        name: str,
        overwrite: bool = False,
        durable: bool = False,
        in_place: bool = False,
        format: str | None = None,
    ) -> None:
        """`in_place` is for a store that will be added to, and so needs only the lock.

        A `format` is for an output that we do not write ourselves, and whose name may be any.
        """
        self.path, self._in_place = as_path(name), in_place
        self.format = format_of(name) if format is None else format
        self.partial = as_path(f"{self.path}.partial")
        self._lock_file, self._replaced = self.partial / "outcore.lock", self.partial / "replaced"
        self._overwrite, self._durable = overwrite, durable
        self._lock = ExitStack()
        self._check_place()

    @property
    def durable(self) -> bool:
        """Whether the commit flushes: it does unless this is a new store, and nobody asked.

        What a power failure takes from a store, its checksums show. Other formats would not.
        """
        return self._durable or self.format != ".zarr" or self.path.exists()

    def begin(self) -> None:
        lock = self._lock_file
        self._check_ours()
        try:
            self.partial.mkdir(parents=True, exist_ok=True)
            lock.touch()
            before = lock.stat()
            self._lock.enter_context(locket.lock_file(str(lock), timeout=0))
            if not os.path.samestat(before, lock.stat()):  # its last holder has just removed it
                raise locket.LockError
        except (locket.LockError, FileNotFoundError):
            self._lock.close()
            raise self._taken() from None
        except OSError as error:
            if isinstance(error, FileExistsError) and error.filename == str(self.partial):
                raise self._taken() from None  # its holder removed it in the midst of `mkdir`
            raise OutputError(f"{self.path} cannot be written: {error.strerror}.") from None
        self._settle()
        with suppress(OSError):  # there is no old output, or the folder is another user's
            narrow(self.partial, self.path)

    def confirm(self) -> None:
        """Raise if the lock has been lost. A local one lasts as long as the process."""

    def commit(self, built: Path) -> None:
        """Rename `built`, which is inside `partial`, into place."""
        self._check_place()
        for draft in list(built.rglob(".*.draft")):  # left by a task that was killed
            draft.unlink()
        if self.path.exists():
            inherit(built, self.path)
        flush = self.durable
        if flush:
            sync_all(built)
        # A folder cannot be renamed over, nor be renamed over a file.
        if os.path.lexists(self.path) and (self.path.is_dir() or built.is_dir()):
            os.rename(self.path, self._replaced)
        os.replace(built, self.path)
        self._settle()
        if flush:
            sync(self.path.parent)

    def release(self) -> None:
        """Stop, and leave `partial` for the next run."""
        self._settle()
        self._lock.close()

    def remove_partial(self) -> None:
        self._settle()
        for path in self.partial.glob("*"):
            if path != self._lock_file:  # it goes last: it marks the folder as ours
                remove(path)
        if os.name == "nt":  # which cannot remove an open file
            self._lock.close()
        with suppress(OSError):  # the next run may have moved in already
            self._lock_file.unlink()
            self.partial.rmdir()
        self._lock.close()

    def _settle(self) -> None:
        """Put back an old output that was set aside or, if a new one has its place, delete it."""
        if os.path.lexists(self._replaced):
            trash = self.partial / "trash"  # renamed first, so that half of it never comes back
            remove(trash)
            os.rename(self._replaced, trash if os.path.lexists(self.path) else self.path)

    def _taken(self) -> OutputError:
        return OutputError(f"another run is writing {self.path}. Wait for it to end.")

    def _check_ours(self) -> None:
        """Raise if `OUT.partial` is not a folder that outcore made.

        A dead job's task may have written to its folder after the lock was removed.
        """
        names = {name for name in names_in(self.partial) if not name.startswith(WORK)}
        if self.partial.is_file() or (names - self._LEFT and self._lock_file.name not in names):
            raise OutputError(f"{self.partial} is in the way, and is not outcore's. Move it.")

    def _check_place(self) -> None:
        if self._in_place or not os.path.lexists(self.path) or _is_empty_folder(self.path):
            return
        if self.path.is_dir() and not is_zarr(self.path) and not self._holds_our_parts():
            raise OutputError(
                f"{self.path} is a folder, and neither a Zarr store nor only parts that outcore "
                "wrote, so it is never replaced. Remove it, or choose another name."
            )
        if not self._overwrite:
            raise OutputError(f"{self.path} exists. Pass --overwrite to replace it.")

    def _holds_our_parts(self) -> bool:
        """The hidden files that file managers leave everywhere count for nothing."""
        found = False
        for folder, folders, names in walk(self.path) if self.format == PARTS else ():
            if any("=" not in name or Path(folder, name).is_symlink() for name in folders):
                return False
            for file in (Path(folder, name) for name in names if not _LITTER.fullmatch(name)):
                if not _PART.fullmatch(file.name) or not (self._overwrite is OWN or _is_ours(file)):
                    return False
                found = True
        return found


def _is_ours(part: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        return pq.read_metadata(part).created_by.endswith(MAKER)
    except (pa.ArrowException, OSError):
        return False


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
