"""Where a job keeps its work: the result being built, its record, and its scratch."""

import os
import re
import shutil
import tempfile
import uuid
import weakref
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ...chunked import InputError, OutputError
from ...chunked.display import show_size
from ...chunked.formats import is_glob
from ...chunked.fs import WORK, Output, as_path, is_remote, is_within, names_in, remove
from ...clusters.executor import SharedFile
from ...clusters.resume import Journal, Record
from ..spec import Options, PathLike


class Temporary:
    """A private folder that lasts as long as this object. Copies sent to workers do not own it."""

    def __init__(self, parent: PathLike | None) -> None:
        self.path = _private_folder(scratch_root(parent) or Path(tempfile.gettempdir()))
        self._finalizer = weakref.finalize(self, _remove_quietly, self.path)

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}

    def remove(self) -> None:
        self._finalizer()


def _remove_quietly(path: Path) -> None:
    """With no threads, since Python may be shutting down."""
    with suppress(OSError, RuntimeError):
        remove(path) if is_remote(path) else shutil.rmtree(path, ignore_errors=True)


def _private_folder(root: Path) -> Path:
    (path := root / f"outcore-{uuid.uuid4().hex}").mkdir(mode=0o700)
    return path


def scratch_root(folder: PathLike | None) -> Path | None:
    if folder is None:
        return None
    try:
        (path := as_path(folder)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"--scratch {folder} cannot be used: {error.strerror}.") from None
    return path


class Folders:
    """A job's folder in `OUT.partial`, and the scratch folder that belongs to it.

    Its name is the job's fingerprint, so that a dead job's last task cannot write into another's.
    """

    def __init__(self, output: Output, options: Options) -> None:
        self._output, self._scratch_root = output, options.get("scratch")
        self._place("")
        self.begun = False
        self.inherited = False  # whether an earlier run of this job left any work
        self.intact = False  # whether all that its journal vouches for should be there
        self.forgone = ""  # how an earlier run differed, if its work cannot be used
        self.stale = False  # whether that work must go before any is done

    def _place(self, fingerprint: str) -> None:
        self._work = work = self._output.partial / f"{WORK}{fingerprint[:16]}"
        self.store = work / "result"  # the result, as a store
        self.files = work / "files"  # or in another format
        self.spare = work / "spare"  # a second store, on the same file system
        self.scratch = work / "scratch"
        self.journal = Journal(work, self.scratch)

    def check_apart(self, input: Path) -> None:
        """Refuse paths that lie inside one another, where making the output would harm the rest."""
        output, input = self._output, input.resolve()
        matched = is_glob(input) and fnmatchcase(str(output.path.resolve()), str(input))
        if matched or (input in output.path.resolve().parents and input.is_dir()):
            raise InputError(f"{output.path} is inside the input. Put the output somewhere else.")
        scratch = as_path(self._scratch_root).resolve() if self._scratch_root else None
        for folder in (output.path.resolve(), output.partial.resolve()):
            if folder in input.parents:
                raise InputError(f"the input is inside {folder}. Put the output somewhere else.")
            if scratch and is_within(scratch, folder):
                raise InputError(f"--scratch is inside {folder}. Choose another folder.")

    def begin(self, fingerprint: str, job: str) -> str | None:
        """Keep an earlier run's work only if it was this same job. Returns that run's name."""
        root = scratch_root(self._scratch_root)
        self._output.begin()
        self.begun = True
        self._place(fingerprint)
        for name in names_in(self._output.partial):
            if name.startswith(WORK) and name != self._work.name:
                if _journal_in(self._output.partial / name).has_plans():
                    self.forgone = "another input or other options"
                self._remove(self._output.partial / name)
        self._work.mkdir(mode=0o700, exist_ok=True)
        if not is_remote(self._work) and self._work.stat().st_mode & 0o77:
            with suppress(OSError):  # some file systems have no permissions
                self._work.chmod(0o700)  # a dead job's last task has made it again

        own = Record(self._work)
        earlier, scratch = own.get("job", (None, None))
        if root and scratch and scratch.parent != root:
            self.forgone = "another --scratch"
            self.journal.revoke()
            _remove_scratch(scratch, self._work)
        if kept := bool(scratch) and Record(scratch).get("job"):
            self.scratch = scratch
        elif root:
            self.scratch = root / f"outcore-{uuid.uuid4().hex}"
        self.journal = Journal(self._work, self.scratch)
        moving = earlier and own.get("committing")
        self.inherited, self.intact = bool(earlier), kept and (not moving or moving.exists())
        if earlier and not self.intact:
            self.journal.revoke()
            remove(self._work / "committing")
        own.put("job", (job, self.scratch))
        if not kept:
            self.scratch.mkdir(mode=0o700, exist_ok=True)
            Record(self.scratch).put("job", True)
        return earlier

    def has_work(self) -> bool:
        try:
            return self.journal.has_work()
        except OSError:  # then it cannot be removed either
            return True

    def commit(self, built: Path) -> None:
        Record(self._work).put("committing", built)
        self._output.commit(built)

    def shared_files(self, temporary: bool) -> list[SharedFile]:
        shown = "the temporary folder" if temporary else "the output's folder"
        marks = [SharedFile.of(self._work / "job", f"{shown}, {self._output.partial.parent}")]
        if self.scratch.parent != self._work:
            marks.append(SharedFile.of(self.scratch / "job", f"--scratch {self.scratch.parent}"))
        return marks

    def check_space(self, scratch: int, result: int, together: int) -> None:
        work, local = self._work, not is_remote(self.scratch) and not is_remote(self._work)
        beside = local and os.stat(self.scratch).st_dev == os.stat(work).st_dev
        needs = [
            (work, result, "Free some, or put the output on another disk"),
            (
                self.scratch,
                together if beside else scratch,
                "Free some, or name another with --scratch",
            ),
        ]
        for folder, nbytes, remedy in needs:
            if not is_remote(folder) and nbytes > (free := shutil.disk_usage(folder).free):
                top = self._output.partial if is_within(folder, work) else folder
                raise OutputError(
                    f"this needs {show_size(nbytes)} under {top.parent}, where "
                    f"{show_size(free)} is free. {remedy}."
                )

    def clear_if_stale(self) -> None:
        """Remove what the journal vouched for. The store stays if it has finished pieces."""
        if not self.stale:
            return
        self.stale = False
        self.journal.clear()
        stale = [self.scratch / name for name in names_in(self.scratch) if name != "job"]
        if not self.journal.pieces.exist():
            stale.append(self.store)
        for path in (self.spare, self.files, *stale):
            remove(path)

    def remove(self) -> None:
        """Whatever cannot be removed now is left for the next run."""
        with suppress(OSError, OutputError):
            try:
                self._output.confirm()
                self._remove(self._work)
            finally:
                self._output.remove_partial()

    def _remove(self, work: Path) -> None:
        """A kill at any point here must leave nothing that a record still vouches for."""
        _, scratch = Record(work).get("job", (None, None))
        _journal_in(work).revoke()
        _remove_scratch(scratch, work)
        remove(work)


def _journal_in(work: Path) -> Journal:
    """Any job's, for what does not depend on where its scratch is."""
    return Journal(work, work / "scratch")


def _remove_scratch(scratch: Path | None, work: Path) -> None:
    """Only a name of our own making is ever removed, whatever the record says."""
    if scratch and (scratch.parent == work or re.fullmatch(r"outcore-[0-9a-f]{32}", scratch.name)):
        remove(scratch)
