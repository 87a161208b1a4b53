"""Tables in other programs' files, which are read from top to bottom."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa

Reader = Literal["arrow", "cudf"]


@dataclass(frozen=True, kw_only=True)
class Stream(ABC):
    """One file, or the ordered parts of one table. Opening it reads only their first bytes."""

    paths: tuple[Path, ...]
    schema: pa.Schema  # the columns to read
    rows: int | None = None  # where they are known without reading
    index: tuple[str, ...] = ()  # columns that only label the rows
    notices: tuple[str, ...] = ()  # guesses that the user should hear of
    reader: Reader = "arrow"
    threads: int = 1

    @property
    def overhead(self) -> int:
        """The memory that reading takes, whatever the size of a batch."""
        return 0

    def select(self, names: Sequence[str]) -> Self:
        """Read only these columns."""
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    @abstractmethod
    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        """The rows in order. All the threads together have about `nbytes` of them in hand."""
