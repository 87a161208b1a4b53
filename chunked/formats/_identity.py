"""How to tell that an input has changed: at a glance, or by reading it."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..fs import is_remote, is_zarr, stamp, statuses_under
from ..stores import read_root
from ._parts import holder_of, parts_of, top_of

Listed = Iterable[tuple[str, Any]]  # files' names, with their statuses
Stamps = Iterable[tuple[str, str]]  # their names, with what stands for their content


def identity(path: Path) -> str | None:
    """A quick fingerprint of an input, which changes whenever its content does.

    Of our stores, only the checksums are read.

    A program can put a file's size and modification time back as they were, but not the time of
    its last change of status. So another input's also changes with a copy, a link or a `chmod`.
    """
    root = _root_of(path)
    if root is None:
        stamp_of = stamp if is_remote(path) else _strict_stamp
        return _digest(path.name, top_of(path), _stamped(_files_of(path), stamp_of))
    if root["kind"] == "graph":  # it gains files as it is used, and each snapshot has an id
        return root["snapshot"]
    # Other programs can write to a matrix's or a table's arrays, and add to their attributes.
    chunks = (each for each in statuses_under(path) if not each[0].endswith("zarr.json"))
    if is_remote(path):
        stamps = _stamped(chunks, stamp)
    else:
        stamps = ((name, _stored_checksum(name)) for name, _ in chunks)
    return _digest(root["snapshot"], path, stamps) or root["snapshot"]


def portable_identity(path: Path) -> str | None:
    """What a faithful copy keeps: a store's id, or each file's name, size, and time or ETag.

    Batch ledgers hold these, so they must never be computed in another way.
    """
    if root := _root_of(path):
        return root["snapshot"]
    return _digest(path.name, top_of(path), _stamped(_files_of(path), stamp))


def content_digest(path: Path) -> str | None:
    """A digest of an input's names and content, which copying or touching does not change.

    Files on a disk are read through. A store's chunks have checksums already, and S3 has ETags.
    """
    if is_remote(path) or _root_of(path):
        return identity(path)
    digests = ((name, _file_digest(Path(name))) for name, _ in _files_of(path))
    return _digest(path.name, top_of(path), digests)


def _stored_checksum(chunk: str) -> str:
    with open(chunk, "rb", buffering=0) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
        return file.read().hex()


def _file_digest(path: Path) -> str:
    """A file's SHA-256.

    Not a CRC, which is the same for all files that end with their own, as Zarr chunks may.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _root_of(path: Path) -> dict[str, Any] | None:
    return read_root(path) if path.is_dir() else None


def _files_of(path: Path) -> Listed:
    if is_zarr(path):
        return statuses_under(path)
    return ((str(file), file.stat()) for file in parts_of(holder_of(path)))


def _stamped(files: Listed, stamp_of: Callable[[Any], str]) -> Stamps:
    return ((name, stamp_of(status)) for name, status in files)


def _strict_stamp(status: os.stat_result) -> str:
    return f"{stamp(status)} {status.st_ctime_ns}"


def _digest(title: str, top: Path, stamps: Stamps) -> str | None:
    digest, start, name = hashlib.sha256(os.fsencode(title)), len(str(top)), None
    for name, stamped in stamps:
        digest.update(ascii((name[start:], stamped)).encode())
    return digest.hexdigest() if name else None
