"""The store through which zarr-python reads for us. Importing this imports zarr-python.

It refuses a file that was cut short. zarr-python takes an empty shard, and a chunk beyond a shard's
end, for one that was left out, and gives the fill value. Blosc reads on past the end of its input.
"""

from pathlib import Path
from typing import Any

from zarr import Array
from zarr.abc.store import ByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype, cpu
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from ..fs import is_remote
from ._declared_sizes import blosc_bytes


class _WholeFile(cpu.Buffer):
    """A file's bytes. If it is a shard, zarr-python slices its chunks or inner shards from them."""

    key = ""

    def __getitem__(self, place: slice) -> Any:
        part = self.as_array_like()[place]
        if not part.size or (place.stop or 0) > len(self):
            raise _ends_early(self.key)
        return cpu.Buffer(part)


class _WholeReads(WrapperStore[Store]):
    _blosc = False  # whether each file is one Blosc frame

    def expect_chunks_of(self, node: object) -> None:
        """Call this once the metadata has been read."""
        if isinstance(node, Array):
            metadata: Any = node.metadata.to_dict()
            last = metadata["codecs"][-1] if "codecs" in metadata else metadata["compressor"] or {}
            self._blosc = last.get("name", last.get("id")) in ("blosc", "numcodecs.blosc")

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        if found is None:
            return None
        wanted = (
            byte_range.end - byte_range.start if isinstance(byte_range, RangeByteRequest) else 0
        )
        if len(found) < max(wanted, 1):
            raise _ends_early(key)
        if byte_range is not None:
            return found
        if self._blosc and not blosc_bytes(found.as_numpy_array().data):
            raise _ends_early(key)
        whole = _WholeFile(found.as_array_like())
        whole.key = key
        return whole


def _ends_early(key: str) -> EOFError:
    return EOFError(f"its file {key} ends early. Copy it again from its source.")


def library_store(path: Path) -> _WholeReads:
    if is_remote(path):
        return _WholeReads(FsspecStore.from_url(str(path), read_only=True))
    return _WholeReads(LocalStore(path, read_only=True))
