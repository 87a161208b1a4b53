"""Files that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal


def draft_of(path: Path) -> Path:
    """A name beside `path` that no other writer will pick."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, and rename it to `path` unless the block fails."""
    draft = draft_of(path)
    try:
        yield draft
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")


def files_under(path: Path) -> list[Path]:
    """`path` if it is a file, else every file below it, in order."""
    if not path.is_dir():
        return [path]
    return sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def copy_files(
    source: Path, target: Path, wanted: Callable[[Path], bool] = bool
) -> Iterator[float]:
    """Copy a folder's contents but not their permissions, yielding the share that is done."""
    files = [file for file in files_under(source) if wanted(file.relative_to(source))]
    files.sort(key=lambda file: file == source / "zarr.json")
    for done, file in enumerate(files):  # a store's root goes last
        yield done / len(files)
        with replacing(target / file.relative_to(source)) as draft:
            shutil.copyfile(file, draft)


def remove(path: Path) -> None:
    """Delete a file or a folder of our own, if it is there."""
    if path.is_file() or path.is_symlink():
        path.unlink(missing_ok=True)
    elif len(files := files_under(path)) > 64:  # freeing cached pages takes a core 0.1 s a gigabyte
        with suppress(OSError), ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda first: list(map(os.unlink, files[first::8])), range(8)))
    shutil.rmtree(path, ignore_errors=True)


def advise(path: Path, advice: Literal["WILLNEED", "DONTNEED"]) -> None:
    """Have the system start reading a file, or start writing it out, where it takes such hints."""
    with suppress(AttributeError, OSError), path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        step = 1 << 20 if advice == "WILLNEED" else max(1, size)  # Linux reads little at one asking
        for start in range(0, size, step):
            os.posix_fadvise(file.fileno(), start, step, getattr(os, f"POSIX_FADV_{advice}"))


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
    with ThreadPoolExecutor(16) as threads:  # a disk needs many requests at once
        list(threads.map(sync, [*path.rglob("*"), path]))
