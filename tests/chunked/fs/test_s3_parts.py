"""S3 takes 10,000 parts at most. Here s3fs cuts the parts, and a stand-in counts its requests."""

import io
from collections import defaultdict

import pytest

from outcore.chunked.fs import _s3

GiB = 1 << 30
SOURCE, TARGET = (_s3.S3Path.parse(f"s3://bucket/{name}") for name in ("a.npy", "b.npy"))


class Server:
    def __init__(self):
        self.size, self.requests = 0, defaultdict(list)

    async def call(self, operation, *_, **arguments):
        self.requests[operation].append(arguments)
        reply = {"ETag": "tag", "UploadId": "upload", "ContentLength": self.size}
        return reply | {"CopyPartResult": reply}


class Hollow(io.RawIOBase):
    """A file whose reads have a length, and take no memory."""

    def __init__(self, size):
        self._size = self._left = size

    def stat(self):
        return _s3.Status(self._size, "")

    def read(self, count=-1):
        count = self._left if count < 0 else min(count, self._left)
        self._left -= count
        return range(count)


@pytest.fixture
def server(monkeypatch):
    s3fs, server = pytest.importorskip("s3fs"), Server()
    filesystem = s3fs.S3FileSystem(anon=True, skip_instance_cache=True, use_listings_cache=False)
    filesystem._call_s3 = server.call
    filesystem.set_session = filesystem.get_s3 = None  # so that no request can leave
    filesystem.call_s3 = lambda *each, **named: s3fs.core.sync(
        filesystem.loop, server.call, *each, **named
    )
    monkeypatch.setattr(_s3, "_filesystem", lambda: filesystem)
    return server


@pytest.mark.parametrize("size", [GiB, 10_000 * (8 << 20) + 1, 1024 * GiB])
def test_an_upload_has_few_enough_parts(size, server, monkeypatch):
    file = Hollow(size)
    with monkeypatch.context() as patch:
        patch.setattr("s3fs.core.open", lambda *_: file, raising=False)
        patch.setattr("os.path.getsize", lambda _: size)
        TARGET.upload(file)
    parts = [len(request["Body"]) for request in server.requests["upload_part"]]
    assert sum(parts) == size and len(parts) <= 10_000 and min(parts[:-1]) >= 5 << 20
    assert max(parts) <= max(8 << 20, size / 9_999)  # a part is held in memory


@pytest.mark.parametrize("size", [GiB, 10_000 * (50 << 20) + 1, 5 * 1024 * GiB])
def test_a_copy_has_few_enough_parts(size, server):
    server.size = size
    SOURCE.copy_to(TARGET)
    ranges = [
        each["CopySourceRange"][6:].split("-") for each in server.requests["upload_part_copy"]
    ]
    parts = [int(last) + 1 - int(first) for first, last in ranges]
    assert sum(parts) == size and len(parts) <= 10_000
    assert min(parts[:-1]) >= 5 << 20 and max(parts) <= 5 * GiB
