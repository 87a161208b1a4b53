"""An output is built in `OUT.partial` and renamed into place, so no half of one is ever seen."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import locket

from ._errors import OutputError
from ._files import sync
from ._store import is_zarr

FORMATS = (".zarr", ".parquet", ".csv", ".npy")
PARTS = "/"  # the format of a folder of Parquet parts


class Output:
    """Making one checks the name and touches nothing; `begin` makes the folder and locks it."""

    def __init__(self, name: str, overwrite: bool = False, durable: bool = False) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(name)))
        self.format = self.path.suffix.lower()
        if self.format != ".zarr" and name.endswith(("/", os.sep)):
            self.format = PARTS
        elif self.format not in FORMATS:
            raise OutputError(
                f"{name} does not name a format. End it with {', '.join(FORMATS)}, "
                "or / for a folder of Parquet parts."
            )
        self.partial = Path(f"{self.path}.partial")
        self._overwrite, self._durable = overwrite, durable
        self._lock = ExitStack()
        self._check_place()

    def begin(self) -> None:
        lock = self.partial / "outcore.lock"
        if self.partial.exists() and not lock.exists() and not _is_empty_folder(self.partial):
            raise OutputError(f"{self.partial} is in the way, and is not outcore's. Move it.")
        try:
            self.partial.mkdir(parents=True, exist_ok=True)
            self._lock.enter_context(locket.lock_file(str(lock), timeout=0))
        except locket.LockError:
            raise OutputError(f"another run is writing {self.path}. Wait for it to end.") from None
        except OSError as error:
            raise OutputError(f"{self.path} cannot be written: {error.strerror}.") from None
        self._restore()

    def commit(self, built: Path) -> None:
        """Rename `built`, which is inside `partial`, into place."""
        self._check_place()
        for draft in list(built.rglob("*.draft")):  # left by a task that was killed
            draft.unlink()
        flush = self._durable or self.path.exists()
        if flush:
            for path in [*built.rglob("*"), built]:
                sync(path)
        # A folder cannot be renamed over, nor be renamed over a file.
        if os.path.lexists(self.path) and (self.path.is_dir() or built.is_dir()):
            os.rename(self.path, self.partial / "replaced")
        os.replace(built, self.path)
        if flush:
            sync(self.path.parent)

    def release(self) -> None:
        """Stop, and leave `partial` for the next run."""
        self._restore()
        self._lock.close()

    def remove_partial(self) -> None:
        self.release()
        shutil.rmtree(self.partial, ignore_errors=True)

    def _restore(self) -> None:
        """Put the old output back if a run stopped between its two renames."""
        replaced = self.partial / "replaced"
        if os.path.lexists(replaced) and not os.path.lexists(self.path):
            os.rename(replaced, self.path)

    def _check_place(self) -> None:
        if not os.path.lexists(self.path) or _is_empty_folder(self.path):
            return
        if self.path.is_dir() and not is_zarr(self.path):
            raise OutputError(
                f"{self.path} is a folder and not a Zarr store, so it is never replaced. "
                "Remove it, or choose another name."
            )
        if not self._overwrite:
            raise OutputError(f"{self.path} exists. Pass --overwrite to replace it.")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
