"""The errors a user can mend. Each message names the cause and the remedy in a line or two."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_FULL = errno.ENOSPC, errno.EDQUOT


class OutcoreError(Exception):
    """The base of every error that is not a bug in outcore.

    Its message names the cause and the remedy, and spells options as the command's flags.

    Examples
    --------
    >>> from outcore import flows
    >>> try:
    ...     flows.cov("missing.npy")
    ... except flows.OutcoreError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(OutcoreError, ValueError):
    """An input or an option cannot be used as given.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> try:
    ...     flows.pagerank([(0, 1)], damping=2)
    ... except chunked.InputError as error:
    ...     print("--damping" in str(error))
    True
    """


class NoRows(InputError):
    """A text file has nothing in it, which an update can accept."""


class StoreError(InputError):
    """A store is damaged, unfinished, or newer than this release.

    Examples
    --------
    >>> import shutil
    >>> from outcore import chunked, flows
    >>> stored = flows.import_matrix([[1.0, 2.0]], "samples.zarr")
    >>> shutil.rmtree("samples.zarr/values")
    >>> try:
    ...     flows.verify("samples.zarr")
    ... except chunked.StoreError:
    ...     print("damaged")
    damaged
    """


class OutputError(OutcoreError):
    """The result cannot be put where it was asked for.

    The output exists, another job is writing it, or the disk refuses it.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> first = flows.sort([3, 1, 2], "sorted.npy")
    >>> try:
    ...     flows.sort([5, 4], "sorted.npy")
    ... except chunked.OutputError as error:
    ...     print("--overwrite" in str(error))
    True
    """


class AlreadyRunning(OutputError):
    """Another run of a batch flow holds its lock."""


class BudgetError(OutcoreError):
    """The job does not fit its memory budget, or another process has taken that memory.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> graph = flows.import_graph([(0, 1), (1, 2)])
    >>> try:
    ...     graph.to_csr(memory=16)
    ... except chunked.BudgetError:
    ...     print("too large")
    too large
    """


class MemoryTaken(BudgetError):
    """Memory that was free when the job was planned is no longer."""


def is_outage(error: BaseException) -> bool:
    """Whether the storage failed, and so says nothing of the file. Finished work is then kept."""
    return isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE)


def lost_work(path: Path) -> StoreError:
    return StoreError(f"{path} was damaged when a run or a worker stopped. Run this again.")


def disk_error(error: OSError) -> OutputError:
    where = f"{error.filename}: " if error.filename else ""
    remedy = "Free some space" if error.errno in _FULL else "Check the disk and its permissions"
    if where.startswith("s3://"):
        remedy = "Check the server, the name, AWS_ENDPOINT_URL and the keys, on the workers too"
    named = OutputError(f"{where}{error.strerror or first_line(error)}. {remedy}.")
    for note in getattr(error, "__notes__", ()):
        named.add_note(note)
    return named


@contextmanager
def naming_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise disk_error(error) from None


def listing(names: Sequence[str], most: int = 8) -> str:
    """Quote a few names for a message."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def first_line(error: BaseException) -> str:
    """A library's own explanation, cut to fit inside one of our messages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
