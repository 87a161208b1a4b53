"""Where a job keeps its work: the result being built, its record, and its scratch."""

import os
import shutil
import tempfile
import uuid
import weakref
from fnmatch import fnmatchcase
from pathlib import Path

from ..chunked import InputError, OutputError
from ..chunked._files import remove
from ..chunked._output import Output
from ..chunked._parts import is_glob
from ..clusters._budget import show_size
from ..clusters._record import Record
from ._options import Options, PathLike


class Temporary:
    """A private folder that lasts as long as this object. Copies sent to workers do not own it."""

    def __init__(self, parent: PathLike | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="outcore-", dir=scratch_root(parent)))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def scratch_root(folder: PathLike | None) -> Path | None:
    if folder is None:
        return None
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"--scratch {folder} cannot be used: {error.strerror}.") from None
    return path


class Folders:
    """The inside of `OUT.partial`, and the scratch folder that belongs to it."""

    def __init__(self, output: Output, options: Options) -> None:
        self._output, self._scratch_root = output, options.get("scratch")
        self.store = output.partial / "result"  # the result, as a store
        self.file = output.partial / f"output{output.format.strip('/')}"  # or in another format
        self.spare = output.partial / "spare"  # a second store, on the same file system
        self.state = output.partial / "state"  # what a resumed run needs besides the result
        self.record = Record(self.state / "record")
        self.scratch = output.partial / "scratch"
        self.begun = False

    def check_apart(self, input: Path) -> None:
        """Refuse paths that lie inside one another, where making the output would harm the rest."""
        output, input = self._output, input.resolve()
        matched = is_glob(input) and fnmatchcase(str(output.path.resolve()), str(input))
        if matched or (input.is_dir() and input in output.path.resolve().parents):
            raise InputError(f"{output.path} is inside the input. Put the output somewhere else.")
        scratch = Path(self._scratch_root or input.anchor).expanduser().resolve()
        for folder in (output.path.resolve(), output.partial.resolve()):
            if folder in input.parents:
                raise InputError(f"the input is inside {folder}. Put the output somewhere else.")
            if scratch.is_relative_to(folder):
                raise InputError(f"--scratch is inside {folder}. Choose another folder.")

    def begin(self, fingerprint: str, resume: bool) -> None:
        """Keep an earlier run's work if it was this same job; clear it otherwise."""
        root = scratch_root(self._scratch_root)
        self._output.begin()
        self.begun = True
        earlier = self.record.get("job") or {}
        if name := earlier.get("scratch"):
            # Only a name of our own making is ever removed, whatever the record says.
            self.scratch = Path(earlier["scratch_root"], f"outcore-{uuid.UUID(name).hex}")
        remove(self.file)
        if resume and earlier.get("fingerprint") == fingerprint and self.scratch.is_dir():
            return
        remove(self.scratch)
        if not resume or earlier.get("fingerprint") != fingerprint:
            self.clear_work()
        name = root and uuid.uuid4().hex
        self.scratch = root / f"outcore-{name}" if root else self._output.partial / "scratch"
        self.record.put(
            "job", {"fingerprint": fingerprint, "scratch": name, "scratch_root": root and str(root)}
        )
        self.scratch.mkdir(mode=0o700)

    def check_space(self, scratch: int, result: int, file: int) -> None:
        beside = os.stat(self.scratch).st_dev == os.stat(self._output.partial).st_dev
        needs = [
            (
                self.scratch,
                scratch + result * beside,
                "Free some, or name another disk with --scratch",
            ),
            (self._output.partial, result + file, "Free some, or put the output on another disk"),
        ]
        for folder, nbytes, remedy in reversed(needs):
            if nbytes > (free := shutil.disk_usage(folder).free):
                raise OutputError(
                    f"this needs {show_size(nbytes)} under {folder.parent}, where "
                    f"{show_size(free)} is free. {remedy}."
                )

    def clear_work(self) -> None:
        job = self.record.get("job")
        remove(self.store)
        remove(self.spare)
        remove(self.state)
        if job:
            self.record.put("job", job)

    def remove(self) -> None:
        remove(self.scratch)
        self._output.remove_partial()
