"""A place on S3, with those of `pathlib.Path`'s methods that the rest of outcore calls.

It holds a name and nothing else. Each process finds the endpoint and the keys as AWS's own tools
do, so they are never in a task, a record or a message.
"""

import errno
import io
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..errors import InputError, first_line

_SHORTEST_READ, _LONGEST_READ = 256 << 10, 4 << 20  # each is held twice on its way in
_MOST_PARTS = 10_000  # S3's limit for one object
_UPLOAD_PART_BYTES, _COPY_PART_BYTES = 8 << 20, 50 << 20  # unless there would be too many
_WHOLE_COPY_BYTES = 150 << 20  # s3fs copies a larger object in parts


class Status(NamedTuple):
    st_size: int
    etag: str


def _part_bytes(size: int, usual: int) -> int:
    return max(usual, math.ceil(size / _MOST_PARTS))


@cache
def _filesystem() -> Any:
    try:
        from s3fs import S3FileSystem
    except ImportError:
        raise InputError("S3 needs s3fs on every machine. Install outcore's s3 extra.") from None
    # Other processes change what a listing would show.
    return S3FileSystem(use_listings_cache=False, config_kwargs={"max_pool_connections": 64})


@dataclass(frozen=True, order=True)
class S3Path:
    parts: tuple[str, ...]  # the bucket, and the key cut at its slashes

    @classmethod
    def parse(cls, url: str) -> "S3Path":
        bucket, _, key = url.split("://", 1)[1].partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket) or re.search(r"\?.*=", key):
            raise InputError(  # without the URL, which may hold a secret
                "an S3 name is s3://BUCKET/KEY, with no keys, port or query in it. Set "
                "AWS_ENDPOINT_URL and the keys in the environment."
            )
        return cls((bucket,)) / key

    def __str__(self) -> str:
        return "s3://" + "/".join(self.parts)

    def __truediv__(self, name: str | os.PathLike[str]) -> "S3Path":
        text = name.as_posix() if isinstance(name, Path) else os.fspath(name)
        return S3Path((*self.parts, *(part for part in text.split("/") if part not in ("", "."))))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.parts[:-1] or self.parts)

    @property
    def parents(self) -> list["S3Path"]:
        return [S3Path(self.parts[:stop]) for stop in range(len(self.parts) - 1, 0, -1)]

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "S3Path":
        return self.with_name(PurePosixPath(self.name).with_suffix(suffix).name)

    def relative_to(self, folder: "S3Path") -> PurePosixPath:
        return PurePosixPath(*self.parts[len(folder.parts) :])

    def resolve(self) -> "S3Path":
        return self

    def mkdir(self, parents: bool = False, **_: Any) -> None:
        """With `parents`, check that the bucket exists. A folder is only a prefix.

        Some servers would create a mistyped bucket when it is written to.
        """
        if parents:
            next(self._pages(MaxKeys=1))

    def stat(self) -> Status:
        found = self._request("head_object")
        return Status(found["ContentLength"], found["ETag"])

    def is_file(self) -> bool:
        try:
            return len(self.parts) > 1 and bool(self.stat())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        try:
            return len(self.parts) == 1 or any(self.files(page=16))
        except FileNotFoundError:
            return False

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        return self._call("cat_file", str(self), start=start, end=stop, max_concurrency=1)

    def put(self, content: bytes, **conditions: str) -> str:
        """Write the object, and return its ETag. An unmet condition raises `FileExistsError`."""
        return self._request("put_object", Body=content, **conditions)["ETag"]

    def upload(self, file: Path) -> None:
        part = _part_bytes(file.stat().st_size, _UPLOAD_PART_BYTES)
        self._call("put_file", str(file), str(self), chunksize=part, max_concurrency=1)

    def copy_to(self, target: "S3Path") -> None:
        """Have the server copy this object to `target`."""
        size = self.stat().st_size
        if size <= _WHOLE_COPY_BYTES:
            source = {"Bucket": self.parts[0], "Key": "/".join(self.parts[1:])}
            target._request("copy_object", CopySource=source)
        else:
            self._call("cp_file", str(self), str(target), block=_part_bytes(size, _COPY_PART_BYTES))

    def unlink(self, missing_ok: bool = True) -> None:
        self._request("delete_object")

    def files(self, page: int = 1000) -> Iterator[tuple["S3Path", Status]]:
        """Yield each object below this prefix, at any depth, with its status."""
        for listed in self._pages(MaxKeys=page):
            for each in listed.get("Contents", ()):
                if not each["Key"].endswith("/"):  # some tools mark folders so
                    path = S3Path((self.parts[0], *each["Key"].split("/")))
                    yield path, Status(each["Size"], each["ETag"])

    def names(self) -> list[str]:
        keys = (
            each.get("Key") or each["Prefix"]
            for listed in self._pages(Delimiter="/")
            for each in (*listed.get("Contents", ()), *listed.get("CommonPrefixes", ()))
        )
        return list(filter(None, (key.split("/")[len(self.parts) - 1] for key in keys)))

    def _pages(self, **how: Any) -> Iterator[dict[str, Any]]:
        place = {"Bucket": self.parts[0], "Prefix": "".join(f"{part}/" for part in self.parts[1:])}
        while True:
            yield (listed := self._call("call_s3", "list_objects_v2", **place, **how))
            if not listed.get("IsTruncated"):
                return
            how["ContinuationToken"] = listed["NextContinuationToken"]

    def _request(self, operation: str, **arguments: Any) -> dict[str, Any]:
        place = {"Bucket": self.parts[0], "Key": "/".join(self.parts[1:])}
        return self._call("call_s3", operation, **place, **arguments)

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Call a method of s3fs, and turn any failure into an `OSError` that names this path."""
        call = getattr(_filesystem(), method)
        try:
            return call(*arguments, **keywords)
        except Exception as error:  # botocore, aiohttp and s3fs have no common base
            reply = getattr(error.__cause__, "response", None) or {}
            status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
            code = reply.get("Error", {}).get("Code")
            if isinstance(error, FileNotFoundError):
                what = "bucket" if code == "NoSuchBucket" else "key or bucket"
                raise OSError(errno.ENOENT, f"No such {what}", str(self)) from None
            if status in (409, 412):
                raise OSError(errno.EEXIST, "It has just changed", str(self)) from None
            # A server's own words may quote the keys that it was shown.
            cause = f"S3 answered {code}" if code else first_line(error).split("?")[0]
            raise OSError(errno.EIO, cause, str(self)) from None


class S3File(io.RawIOBase):
    """An object, read by ranges into the caller's buffer."""

    def __init__(self, path: S3Path) -> None:
        self.name, self._size, self._at = path, path.stat().st_size, 0
        self._start, self._held = 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._at)) or b""

    def readinto(self, buffer: Any) -> int:
        room, done = memoryview(buffer).cast("B")[: max(0, self._size - self._at)], 0
        while done < len(room):
            if not 0 <= self._at - self._start < len(self._held):
                count = min(max(len(room) - done, _SHORTEST_READ), _LONGEST_READ)
                self._start, self._held = self._at, memoryview(b"")
                self._held = memoryview(self.name.read_bytes(self._at, self._at + count))
            if not (piece := self._held[self._at - self._start :][: len(room) - done]):
                break
            room[done : done + len(piece)] = piece
            done, self._at = done + len(piece), self._at + len(piece)
        return done
