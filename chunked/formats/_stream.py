"""Tables in other programs' files, which are read from top to bottom."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa

Reader = Literal["arrow", "cudf"]


@dataclass(frozen=True, kw_only=True)
class Stream(ABC):
    """One file, or the ordered parts of one table. Opening it reads only their first bytes."""

    paths: Sequence[Path]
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

    @property
    def part_count(self) -> int:
        """The number of parts that can each be read alone."""
        return 1

    def only(self, parts: slice) -> Self:
        return self

    def select(self, names: Sequence[str]) -> Self:
        """Read only these columns."""
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    @abstractmethod
    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        """The rows in order. All the threads together have about `nbytes` of them in hand."""

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """Yield (mark, batch) from `mark` on, so that a read can resume.

        Passing a batch's mark starts a read at that batch. It is None where no read can start.
        """
        return past_rows(self.batches(nbytes), mark or 0)


def past_rows(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """All but the first `rows`, each batch with the number of its first row."""
    passed = 0
    for batch in batches:
        if passed + len(batch) > rows:
            yield max(passed, rows), batch.slice(max(0, rows - passed))
        passed += len(batch)
