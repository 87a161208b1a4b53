"""Files that appear whole or not at all, on a file system or on S3.

An `S3Path` passes for a `Path`. Whatever it cannot do in the same way is done here.
"""

import io
import json
import mmap
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal, cast

import pyarrow as pa

from ..errors import InputError
from ._s3 import S3File, S3Path, Status

_AT_ONCE = 16  # a disk or a server needs many requests at once
_FLUSHES_A_THREAD = 10  # for fewer, starting it costs more than it saves


def as_path(name: str | os.PathLike[str]) -> Path:
    """A user's name for a file as an absolute path, or as an `S3Path`."""
    if isinstance(name, S3Path):
        return cast(Path, name)
    text = os.fsdecode(name)
    if "\0" in text:
        raise InputError(
            "a path cannot have a null character. Give a file's name, not its content."
        )
    if text[:5].lower() == "s3://":
        return cast(Path, S3Path.parse(text))
    if re.match(r"\w[\w+.-]+://", text):
        raise InputError("of URLs, only s3:// is read or written. Copy the data somewhere else.")
    if re.match(r"s3:/\w", text):
        raise InputError("pathlib has dropped a slash from s3://. Give the name as text.")
    return Path(os.path.abspath(os.path.expanduser(text)))


def is_remote(path: Path) -> bool:
    return isinstance(path, S3Path)


def is_within(path: Path, folder: Path) -> bool:
    return path == folder or folder in path.parents


def open_raw(path: Path) -> io.RawIOBase:
    return S3File(path) if isinstance(path, S3Path) else io.FileIO(path)


def open_buffered(path: Path) -> IO[bytes]:
    return io.BufferedReader(open_raw(path))


def open_native(path: Path) -> pa.NativeFile:
    return pa.PythonFile(S3File(path), "r") if isinstance(path, S3Path) else pa.OSFile(str(path))


def map_file(path: Path) -> mmap.mmap:
    """Map a file into memory.

    An object is mapped from a copy in the temporary folder. The last few copies are kept.
    """
    if isinstance(path, S3Path):
        copy = _copy_of(path, path.stat())
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    with io.FileIO(path) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@lru_cache(2 * _AT_ONCE)
def _copy_of(path: S3Path, status: Status) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(S3File(path), copy, 1 << 20)
    copy.flush()
    return copy


def draft_of(path: Path) -> Path:
    """A unique name for a draft of `path`: beside it or, for S3, a private local file."""
    if is_remote(path):
        descriptor, name = tempfile.mkstemp(".draft", "outcore-")
        os.close(descriptor)
        return Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.draft")


def settle(draft: Path, path: Path) -> None:
    if isinstance(path, S3Path):
        path.upload(draft)
        draft.unlink()
    else:
        os.replace(draft, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, and put it in the place of `path` unless the block fails."""
    draft = draft_of(path)
    try:
        with naming(draft if is_remote(path) else path):
            yield draft
        settle(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that names no file, as when a write finds the disk full."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")


def names_in(folder: Path) -> list[str]:
    try:
        return folder.names() if isinstance(folder, S3Path) else os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def walk(top: Path, follow_links: bool = False) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, which before Python 3.12 recurses, and which skips what it cannot list."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    waiting = [os.fspath(top)]
    while waiting:
        for folder, folders, names in islice(os.walk(waiting.pop(), onerror=fail), 1):
            yield folder, folders, names
            below = (os.path.join(folder, name) for name in reversed(folders))
            waiting += (each for each in below if follow_links or not os.path.islink(each))


def files_under(path: Path) -> list[Path]:
    """`path` if it is a file, else every file below it, in order."""
    if isinstance(path, S3Path):
        return sorted(each_file_under(path)) or [path]
    return sorted(each_file_under(path)) if path.is_dir() else [path]


def each_file_under(folder: Path) -> Iterator[Path]:
    """Yield every file below a folder, in no set order and without listing them all first."""
    if isinstance(folder, S3Path):
        return (cast(Path, file) for file, _ in folder.files())
    return (Path(at, name) for at, _, names in walk(folder) for name in names)


def statuses_under(folder: Path) -> list[tuple[str, Any]]:
    """Each file's name and status, in order. As text: an array may have a million chunks."""
    if isinstance(folder, S3Path):
        return sorted((str(file), status) for file, status in folder.files())
    names = (os.path.join(at, name) for at, _, names in walk(folder) for name in names)
    return [(name, os.stat(name)) for name in sorted(names)]


def stamp(status: Any) -> str:
    """A file's size with its time or ETag: a write changes it, and every machine sees the same."""
    return f"{status.st_size} {status.etag if isinstance(status, Status) else status.st_mtime_ns}"


def copy_file(source: Path, target: Path) -> None:
    if isinstance(source, S3Path) and isinstance(target, S3Path):
        source.copy_to(target)
    elif isinstance(target, S3Path):
        target.upload(source)
    elif isinstance(source, S3Path):
        with replacing(target) as draft, draft.open("wb") as copy:
            shutil.copyfileobj(S3File(source), copy, 1 << 20)
    else:
        with replacing(target) as draft:
            shutil.copyfile(source, draft)  # which the kernel does, with no pass through Python


def copy_files(
    source: Path, target: Path, wanted: Callable[[Path], bool] = bool, last: str = "zarr.json"
) -> Iterator[float]:
    """Copy a folder's contents but not their permissions, yielding the share that is done."""
    names = list(filter(wanted, (file.relative_to(source) for file in files_under(source))))
    root = [name for name in names if str(name) == last]  # without it, a store never opens
    # Only a copy to or from a server passes through this process's memory.
    threads = ThreadPoolExecutor(_AT_ONCE if is_remote(source) == is_remote(target) else 1)
    try:
        for some in ([name for name in names if name not in root], root):
            copies = threads.map(lambda name: copy_file(source / name, target / name), some)
            yield from (done / len(some) for done, _ in enumerate(copies))
    finally:
        threads.shutdown(cancel_futures=True)


def remove(path: Path) -> None:
    """Delete a file or a folder of our own, if it is there."""
    if isinstance(path, S3Path):
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(lambda file: file.unlink(), files_under(path)))
        return
    if path.is_file() or path.is_symlink():
        path.unlink(missing_ok=True)
    elif len(files := files_under(path)) > 64:  # freeing cached pages takes a core 0.1 s a gigabyte
        with suppress(OSError), ThreadPoolExecutor(16) as threads:
            list(threads.map(lambda first: list(map(os.unlink, files[first::16])), range(16)))
    shutil.rmtree(path, ignore_errors=True)


def advise(path: Path, advice: Literal["WILLNEED", "DONTNEED"]) -> None:
    """Have the system start reading a file, or start writing it out, where it takes such hints."""
    if is_remote(path):
        return
    with suppress(AttributeError, OSError), path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        step = 1 << 20 if advice == "WILLNEED" else max(1, size)  # Linux reads little at one asking
        for start in range(0, size, step):
            os.posix_fadvise(file.fileno(), start, step, getattr(os, f"POSIX_FADV_{advice}"))


def start_flushing(descriptor: int, offset: int, nbytes: int) -> None:
    """Have the system start writing out part of a file, so that `sync` finds little left to do."""
    with suppress(AttributeError, OSError):
        os.posix_fadvise(descriptor, offset, nbytes, os.POSIX_FADV_DONTNEED)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    windows = os.name == "nt"
    if windows and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_all(path: Path) -> None:
    """Flush a file, or a folder and all that is in it."""
    paths = [*path.rglob("*"), path]
    count = min(_AT_ONCE, 1 + len(paths) // _FLUSHES_A_THREAD)
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(lambda first: list(map(sync, paths[first::count])), range(count)))


def is_zarr(path: Path) -> bool:
    """Whether a folder is a Zarr array or group, of either version."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))
