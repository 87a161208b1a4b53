"""Files whose rows and types are known only by reading them, which opening them does once."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ._packed_list import PackedList
from ._parts import Keys
from ._stream import gathered, past_rows
from ._threads import read_ahead
from ._typed import TypedStream


class Segment(NamedTuple):
    """Rows of one file that can be decoded alone."""

    path: Path
    keys: Keys
    place: Any  # where in the file, as its format has it
    rows: int
    nbytes: int  # decoded, of all its columns
    labels: range | None = None  # from its first row on, where pandas saved its index as no column


@dataclass(frozen=True, kw_only=True)
class SegmentedFiles(TypedStream):
    """A stream whose threads and pieces each take whole segments."""

    segments: Sequence[Segment]
    width: int  # the columns of all the files

    @abstractmethod
    def _decoded(self, segment: Segment, nbytes: int) -> Iterator[pa.RecordBatch]:
        """Its rows, with at least those of the `stored` columns that it has."""

    def _selected_bytes(self, segment: Segment) -> int:
        return segment.nbytes * len(self.stored) // max(self.width, len(self.stored))

    @property
    def nbytes(self) -> int:
        return sum(map(self._selected_bytes, self.segments))

    @property
    def indivisible_bytes(self) -> int:
        return max((segment.nbytes for segment in self.segments), default=0)

    def pieces(self, nbytes: int) -> list[Self]:
        return [
            replace(
                self,
                segments=PackedList(some),
                paths=PackedList(dict.fromkeys(segment.path for segment in some)),
                rows=None if self.where else sum(segment.rows for segment in some),
            )
            for some in gathered(self.segments, self._selected_bytes, nbytes)
        ] or [self]

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """As `Stream.marked`. A mark is a segment's number, and a row within it."""
        first, skip = mark or (0, 0)

        def read(number: int, own: Segment, nbytes: int) -> Iterator[tuple[Any, pa.RecordBatch]]:
            for row, batch in past_rows(self._decoded(own, nbytes), skip if number == first else 0):
                labels = own.labels and own.labels[row:]
                yield (number, row), self.finished(batch, own.path, own.keys, labels)

        readers = (partial(read, *each) for each in enumerate(self.segments[first:], first))
        return read_ahead(readers, self.threads, nbytes)
