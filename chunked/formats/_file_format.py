"""What the formats of table outputs have in common, which lets many threads write one file.

A file is a header, blocks and a trailer. Each batch is encoded alone as a block, which does not
depend on where it will lie. Only the trailer does, and it is made from a note about each block.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa


class EncodedBlock(NamedTuple):
    data: Any  # bytes, or a buffer
    note: Any = None  # made of plain values, so that a journal can hold it
    escaped: bool = False  # whether any text had to be


Placed = tuple[int, Any]  # a block's offset in its file, and its note


class FileFormat(ABC):
    """A way to write tables of one schema. It is a value, which any thread may use."""

    schema: pa.Schema

    @abstractmethod
    def encode(self, table: pa.Table) -> EncodedBlock: ...

    def header(self) -> bytes:
        return b""

    def after(self, note: Any) -> bytes:
        """What goes between a block with this note and the next one."""
        return b""

    def trailer(self, blocks: Sequence[Placed]) -> bytes:
        return b""
