"""Delimited text as a stream: blocks of whole rows, which several threads parse at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from ...errors import InputError
from ...fs import is_remote
from .._cells import NUMBER_TYPES
from .._packed_list import PackedList
from .._stream import gathered
from .._threads import in_order, read_ahead
from ._blocks import TextPosition, blocks, ranges
from ._cuts import cut_text, rejoined, text_bytes
from ._footers import refusing_totals, without_last_nulls
from ._text_parser import UNFILLED, Block, NeedsWiderType, TextParser

T = TypeVar("T")

_COLUMN_BYTES = 8 << 10  # the parser's objects for a column, even one that is left out


@dataclass(frozen=True, kw_only=True)
class TextFile(TextParser):
    """One or more files of delimited text as a stream."""

    starts: Sequence[TextPosition]  # of each part's first row
    guessed: bool = False  # whether the first row is taken as names with no numbers to judge by
    guessed_data: bool = False  # whether the first row below any comments is assumed to be data
    remarks: str = ""  # the comments at its top
    quoted: frozenset[str] = frozenset()  # columns whose first cells are all in quotes
    all_quoted: bool = False  # whether all are, and any header too
    padded: bool = False  # whether its first lines have spaces around their fields
    unsure: Mapping[str, str] = field(default_factory=dict)  # why a column's numbers cannot be read

    @property
    def nbytes(self) -> int:
        return self._decoded_bytes(sum(map(text_bytes, self.starts)))

    def _decoded_bytes(self, text: int) -> int:
        return text * 5 * min(len(self.schema), len(self.names)) // (4 * len(self.names))

    @property
    def overhead(self) -> int:
        return _COLUMN_BYTES * (len(self.names) - min(len(self.names), len(self.schema)))

    @property
    def indivisible_bytes(self) -> int:
        return 4 * text_bytes(self.starts[0]) if self._is_compressed_parts else 0

    @property
    def _is_compressed_parts(self) -> bool:
        return len(self.starts) > 1 and not self.starts[0].seekable

    @property
    def _may_end_in_totals(self) -> bool:
        numbers_only = not (self.may_widen or self.ids or self.dialect.null_row)
        return numbers_only and self.options.skip_footer is None

    def pieces(self, nbytes: int) -> list["TextFile"]:
        size, starts = max(1, nbytes * 1024 // max(1, self._decoded_bytes(1024))), self.starts
        if not self._may_end_in_totals:  # which only a whole file's sums show
            starts = chain.from_iterable(cut_text(start, size, self.dialect) for start in starts)
        return [self.only(rejoined(some)) for some in gathered(starts, text_bytes, size)]

    def only(self, starts: Iterable[TextPosition]) -> "TextFile":
        starts = PackedList(starts)
        paths = PackedList(start.path for start in starts)
        layouts = {path: self.layouts[path] for path in paths if path in self.layouts}
        return replace(self, starts=starts, paths=paths, layouts=layouts)

    def widest(self, schemas: Sequence[pa.Schema]) -> "TextFile":
        """A copy with the narrowest types that may hold the values of all these schemas."""
        kinds = []
        for found in map(set, zip(*(schema.types for schema in schemas), strict=True)):
            found = found - {UNFILLED} or found
            numbers = [kind for kind in NUMBER_TYPES if kind in found]
            widest = numbers[-1] if len(numbers) == len(found) else pa.string()
            kinds.append(found.pop() if len(found) == 1 else widest)
        return replace(self, schema=pa.schema(zip(self.schema.names, kinds, strict=True)))

    def select(self, names: Sequence[str]) -> "TextFile":
        return replace(super().select(names), sample={})

    def select_typed(self, floats: Sequence[str], ids: Sequence[str] = ()) -> "TextFile":
        """Read only these columns: `ids` that are never altered, and `floats` as float64."""
        kinds = dict.fromkeys(ids, pa.int64()) | dict.fromkeys(floats, pa.float64())
        kinds |= {name: self.given[name].kind for name in kinds.keys() & self.given.keys()}
        return replace(
            self.select([]),
            schema=pa.schema(kinds.items()),
            sample={name: self.sample.get(name, ()) for name in ids},
            may_widen=False,
            ids=tuple(name for name in ids if name not in self.given),
        )

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self.marked(nbytes))

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """As `Stream.marked`. A mark is a part's number, and an offset in its text."""
        read, where = self, self.where
        if where:  # it parses for itself the columns that only it looks at
            extra = where.needing(self.schema).names[len(self.schema) :]
            schema = pa.schema([*self.schema, *((name, pa.string()) for name in extra)])
            read = replace(self, schema=schema, where=None)
        try:
            for place, batch in read._unfiltered(nbytes, mark):
                yield place, where.apply(batch, len(self.schema)) if where else batch
        except NeedsWiderType as wider:  # all of it again, and not only the part that raised this
            schema = pa.schema(map(wider.file.schema.field, self.schema.names))
            wider.file = replace(self, schema=schema, notices=wider.file.notices)
            raise

    def _unfiltered(self, nbytes: int, mark: Any) -> Iterator[tuple[Any, pa.RecordBatch]]:
        parts, part, path, rest = enumerate(start.path for start in self.starts), 0, None, self
        if mark:
            first = replace(self.starts[mark[0]], offset=mark[1])
            rest = replace(self, starts=self._starts_from(first))
        tables = rest.tables(nbytes)
        if self.dialect.null_row:
            tables = without_last_nulls(tables, lambda path: self._as_in(path).dialect, nbytes)
        elif self._may_end_in_totals:
            tables = refusing_totals(tables)
        for table, place, block in tables:
            for index, batch in enumerate(table.to_batches()):
                whole = len(block) and not index
                while whole and path != place.path:
                    part, path = next(parts)
                yield (part, place.offset) if whole else None, batch

    def tables(self, nbytes: int) -> Iterator[tuple[pa.Table, TextPosition, Block]]:
        """Each block's rows, with the block and its place."""
        for name in self.unsure.keys() & set(self.schema.names) - set(self.ids):
            raise InputError(self.unsure[name])
        if self.threads > 1 and self._is_compressed_parts:  # one thread decompresses each
            at_once = min(self.threads, len(self.starts))
            each = replace(self, threads=self.threads // at_once)
            yield from read_ahead((each.only([s]).tables for s in self.starts), at_once, nbytes)
            return
        # A cell of one digit takes two characters here, and eight bytes once it is parsed.
        size = max(1, nbytes // (4 * self.threads))
        starts, direct = self.starts, self.threads > 1 or not is_remote(self.starts[0].path)

        def units() -> Iterator[tuple[TextPosition, Block | int]]:
            for start in starts:
                cut = ranges if direct and start.seekable else partial(blocks, dialect=self.dialect)
                yield from cut(start, size)

        # Each thread reads its own lines, until some turn out not to be whole rows.
        while True:
            with closing(in_order(self._parse, units(), self.threads)) as done:
                for table, place, block in done:
                    if table is None:
                        starts, direct = self._starts_from(place), False
                        break
                    yield table, place, block
                else:
                    return

    def _starts_from(self, place: TextPosition) -> Sequence[TextPosition]:
        """A place in one of the parts, and the starts of those after it."""
        part = next(part for part, start in enumerate(self.starts) if start.path == place.path)
        return PackedList(chain([place], self.starts[part + 1 :]))


def widening(attempt: Callable[[Any], T], data: object) -> T:
    """`attempt(data)`, and again each time that a column of text needs a wider type."""
    while True:
        try:
            return attempt(data)
        except NeedsWiderType as wider:
            data = wider.file
