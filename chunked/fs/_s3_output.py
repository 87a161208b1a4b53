"""An output on S3, which has no rename and no lock.

It is built under `OUT.partial` and copied into place by the server, so that it opens only once its
last file is there. The lock is an object that its holder rewrites every second. One that has not
changed for `_LEASE_SECONDS` is a dead job's, and conditional writes let only one successor take it.
"""

import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import cast

from ..errors import OutputError
from ._files import copy_file, copy_files, files_under, names_in, remove
from ._output import PARTS, Output
from ._s3 import S3Path

_BEAT_SECONDS, _LEASE_SECONDS = 1, 10
_MARKER = "committing"
_UNFINISHED = b"outcore has not finished writing this folder\n"


class S3Output(Output):
    _LEFT = frozenset([_MARKER])

    @property
    def durable(self) -> bool:
        return False  # nothing is left to flush

    def begin(self) -> None:
        self._check_ours()
        self._lease = _Lease(cast(S3Path, self._lock_file))
        try:
            self.partial.mkdir(parents=True)
            self._lease.take()
        except FileExistsError:
            raise self._taken() from None
        except OSError as error:
            raise OutputError(f"{self.path} cannot be written: {error.strerror}.") from None
        self._lock.callback(self._lease.release)

    def confirm(self) -> None:
        try:
            self._lease.renew()
        except (FileExistsError, FileNotFoundError):
            raise self._taken() from None

    def commit(self, built: Path) -> None:
        self.confirm()
        self._check_place()
        if built.is_file():
            copy_file(built, self.path)
            return
        self._settle()
        last = "zarr.json"
        if self.format == PARTS:
            last = str(files_under(built)[0].relative_to(built))
        cast(S3Path, self._marker).put(last.encode())
        if self.format == PARTS:  # until it is replaced, no program can read the folder as whole
            cast(S3Path, self.path / last).put(_UNFINISHED)
        for _ in copy_files(built, self.path, last=last):
            pass
        self._marker.unlink()

    def release(self) -> None:
        """Give up the lock, waiting only briefly.

        The server may be what has failed, and the lock will lapse in any case.
        """
        (releasing := threading.Thread(target=self._lock.close, daemon=True)).start()
        releasing.join(2 * _BEAT_SECONDS + 1)

    def remove_partial(self) -> None:
        with self._lock, suppress(OutputError):  # the work is another run's now
            self.confirm()
            self._settle()
            for name in set(names_in(self.partial)) - {self._lock_file.name}:
                remove(self.partial / name)

    @property
    def _marker(self) -> Path:
        """The file that marks a commit in progress. It names the file that is copied last."""
        return self.partial / _MARKER

    def _half_made(self) -> bool:
        try:
            last = self.path / self._marker.read_bytes().decode()
        except FileNotFoundError:
            return False
        if not last.is_file():
            return True
        return last.stat().st_size == len(_UNFINISHED) and last.read_bytes() == _UNFINISHED

    def _settle(self) -> None:
        if self._half_made():
            last = self.path / self._marker.read_bytes().decode()
            for file in files_under(self.path):
                if file != last:
                    file.unlink()
            last.unlink()

    def _check_place(self) -> None:
        if self._in_place or not self.path.exists() or self._half_made():
            return
        if not self.path.is_file() or self.format in (".zarr", PARTS):
            raise OutputError(
                f"{self.path} exists, and on S3 a store or a folder is never replaced. Remove it, "
                "or choose another name."
            )
        if not self._overwrite:
            raise OutputError(f"{self.path} exists. Pass --overwrite to replace it.")


class _Lease:
    """A lock on S3: an object that its holder keeps rewriting."""

    def __init__(self, file: S3Path) -> None:
        self._file, self._etag, self._name = file, "", uuid.uuid4().hex
        self._guard, self._stopped = threading.Lock(), threading.Event()

    def take(self) -> None:
        """Take the lock. Raises `FileExistsError` if a live job has it."""
        try:
            self._write(IfNoneMatch="*")
        except FileExistsError:
            try:
                seen, deadline = self._file.stat().etag, time.monotonic() + _LEASE_SECONDS
                while time.monotonic() < deadline and self._file.stat().etag == seen:
                    time.sleep(_BEAT_SECONDS / 2)
                self._write(IfMatch=seen)
            except FileNotFoundError:  # its holder has just finished
                self._write(IfNoneMatch="*")
        threading.Thread(target=self._beat, daemon=True).start()

    def renew(self) -> None:
        with self._guard:
            if self._stopped.is_set():
                return
            try:
                self._write(IfMatch=self._etag)
            except FileExistsError:  # the reply to our own last write may have been lost
                etag = self._file.stat().etag
                if not self._file.read_bytes().startswith(self._name.encode()):
                    raise
                self._write(IfMatch=etag)

    def release(self) -> None:
        with suppress(OSError):  # it is another's, or else it will lapse
            try:
                self.renew()
            finally:
                with self._guard:
                    self._stopped.set()
            self._file.unlink()

    def _write(self, **condition: str) -> None:
        self._etag = self._file.put(f"{self._name} {uuid.uuid4().hex}".encode(), **condition)

    def _beat(self) -> None:
        while not self._stopped.wait(_BEAT_SECONDS):
            with suppress(OSError):  # `confirm` will find out
                self.renew()
