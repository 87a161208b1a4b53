"""The store through which zarr-python reads for us. Importing this imports zarr-python."""

from pathlib import Path

from zarr.abc.store import ByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from ..fs import is_remote


class _WholeReads(WrapperStore[Store]):
    """Refuses a file that was cut short.

    zarr-python takes an empty shard, and a chunk beyond a shard's end, for one that was left out,
    and gives the fill value.
    """

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        least = byte_range.end - byte_range.start if isinstance(byte_range, RangeByteRequest) else 1
        if found is not None and len(found) < least:
            raise EOFError(f"its file {key} ends early. Copy it again from its source.")
        return found


def library_store(path: Path) -> Store:
    if is_remote(path):
        return _WholeReads(FsspecStore.from_url(str(path), read_only=True))
    return _WholeReads(LocalStore(path, read_only=True))
