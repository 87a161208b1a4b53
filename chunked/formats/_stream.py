"""Tables in other programs' files, which are read from top to bottom."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa

from ._filter import Filter

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Stream(ABC):
    """One file, or the ordered parts of one table. It is a description, which holds no rows."""

    paths: Sequence[Path]
    schema: pa.Schema  # the columns to read
    rows: int | None = None  # where they are known without reading
    index: tuple[str, ...] = ()  # columns that only label the rows
    notices: tuple[str, ...] = ()  # guesses that the user should hear of
    where: Filter | None = None  # the rows to keep
    threads: int = 1  # that decode ahead of the reader

    @property
    def nbytes(self) -> int:
        """An estimate of the decoded size of its columns."""
        return sum(path.stat().st_size for path in self.paths)

    @property
    def overhead(self) -> int:
        """The memory that each decoding thread takes, whatever the size of a batch."""
        return 0

    @property
    def indivisible_bytes(self) -> int:
        """The most that one thread must decode alone. To stay busy, it needs room for that."""
        return 0

    def pieces(self, nbytes: int) -> Sequence[Self]:
        """Its rows in order, as streams of about `nbytes` that can each be read alone."""
        return [self]

    def select(self, names: Sequence[str]) -> Self:
        """Read only these columns."""
        return replace(self, schema=pa.schema([self.schema.field(name) for name in names]))

    def filtered(self, where: Filter) -> Self:
        """Give only the rows that pass."""
        return replace(self, where=where, rows=None)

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


def gathered(items: Iterable[T], size_of: Callable[[T], int], nbytes: int) -> Iterator[list[T]]:
    """Neighbouring items, in lists whose sizes come as near to `nbytes` as they can."""
    held, total = [], 0
    for item in items:
        size = size_of(item)
        if held and total + size // 2 >= nbytes:
            yield held
            held, total = [], 0
        held.append(item)
        total += size
    if held:
        yield held
