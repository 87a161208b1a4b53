"""Parsing one block of delimited text into typed columns, by PyArrow.

No cell is ever altered. A column whose type turns out too narrow ends the pass with
`NeedsWiderType`, and the caller starts again.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.csv as csv

from ...columns import computed, in_one_piece
from ...errors import InputError
from .._cell_parsers import (
    converted,
    first_refused,
    parsed,
    plain_integers,
    whole_numbers,
    with_point,
    without,
)
from .._cells import NUMBER_TYPES, is_figure, is_numeral, mostly_figures, nulls_of
from .._given_types import GivenType
from .._options import TextOptions
from .._stream import Stream
from ._block_scan import RowScan, scan
from ._blocks import TextPosition, count_lines, read_range
from ._dialect import Dialect
from ._header import marked_row_error
from ._parser_errors import explained
from ._writer import unescaped

Block = Any  # bytes, a bytearray, or a buffer of PyArrow's

UNFILLED = pa.large_string()  # the narrowest type: a column of `NA` and nothing else is text


class NeedsWiderType(InputError):
    """A cell does not fit the type that was guessed for its column.

    `file` is the same file with a wider type for a column, to be read again from the top.
    """

    def __init__(self, message: str, file: "TextParser") -> None:
        super().__init__(message)
        self.file = file

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


@dataclass(frozen=True, kw_only=True)
class TextParser(Stream):
    """How a text's cells are read. `TextFile` adds where its rows are."""

    dialect: Dialect
    names: tuple[str, ...]  # of all its columns
    layouts: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # parts with other names
    options: TextOptions = field(default_factory=TextOptions)
    header: bytes = b""  # its line, where a row could not be the same
    sample: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each column's first cells
    may_widen: bool = True
    given: Mapping[str, GivenType] = field(default_factory=dict)  # the user's, which never widen
    plain: frozenset[str] = frozenset()  # int64 only while all are plainly written integers
    ids: tuple[str, ...] = ()  # the same, and all of them widen together
    pointed: frozenset[str] = frozenset()  # columns of text whose decimal commas become points
    unfilled: frozenset[str] = frozenset()  # UNFILLED while they only spell out missing values
    trailing: tuple[str, ...] = ()  # what a delimiter at each line's end makes: no column at all

    @property
    def nulls(self) -> tuple[str, ...]:
        return nulls_of(self.options.na_values)

    def _as_in(self, path: Path) -> Self:
        """With the columns of one part's own header. Those that it lacks are read as nulls."""
        if not (names := self.layouts.get(path)):
            return self
        dialect = replace(
            self.dialect,
            width=self.dialect.width and len(names),
            numbered=self.dialect.numbered and names[0] == self.names[0],
            null_row=self.dialect.null_row[:1] * (len(names) - 1),
        )
        return replace(self, names=names, dialect=dialect, layouts={})

    def line_of(self, row: int, place: TextPosition, block: Block) -> str:
        """The file and line of a block's row, counted from 0 and without blank lines."""
        block = bytes(block)
        rows = (found for found in self.dialect.row.finditer(block) if found[0].strip(b"\r\n"))
        found = next(islice(rows, row, None), None)
        return place.named(count_lines(block[: found.start()]) if found else 0)

    def _parse(
        self, unit: tuple[TextPosition, Block | int]
    ) -> tuple[pa.Table | None, TextPosition, Block]:
        place, block = unit
        if place.path in self.layouts:
            return self._as_in(place.path)._parse(unit)
        direct = isinstance(block, int)
        block = read_range(place, block) if direct else block
        signs, rows = scan(block, self.dialect.marks), None
        if signs.quotes or (self.dialect.delimiter == " " and {*self.names} - {*self.schema.names}):
            rows = self.dialect.scan(block, self.header)  # there, a space could be a field
        elif signs.blanks and self.plain and not self.dialect.padded:
            rows = self.dialect.scan(block, self.header)  # any around a cell are its own
        if direct and (not len(block) or (signs.quotes and rows and rows.end < len(block))):
            return None, place, b""
        untidy = signs.marks or (signs.quotes and (self.ids or self.plain))
        untidy = untidy or (rows and not rows.tidy)
        table = None if untidy else self._parse_numbers(block, signs.padded)
        if table is not None and not any(column.null_count for column in table.columns):
            return table, place, block
        if not (rows := rows or self.dialect.scan(block, self.header)).tidy:
            block = self._tidy(bytes(block), place)
            if not block.strip(b"\r\n"):
                return self.schema.empty_table(), place, block
        if self.ids or self.plain or (table := self._parse_numbers(block, signs.padded)) is None:
            table = self._parse_cells(block, place, rows)
        return table, place, block

    def _tidy(self, block: bytes, place: TextPosition) -> bytes:
        try:
            block = self.dialect.tidy(block)
        except UnicodeError:
            raise place.not_text() from None
        if (start := self.dialect.first_marked_row(block)) is not None:
            raise marked_row_error(place.named(count_lines(block[:start])))
        if self.header and self.header in block:  # where files have been joined
            block = self.dialect.rewritten(block, self.header, b"")
        return block

    def _parse_numbers(self, block: Block, padded: bool) -> pa.Table | None:
        """The quick way, for a block of numbers none of which PyArrow could alter."""
        kinds = set(self.schema.types)
        if not kinds <= set(NUMBER_TYPES) or self.options.na_values:
            return None
        if (self.may_widen and pa.float64() in kinds) or (padded and kinds != {pa.float64()}):
            return None
        with suppress(pa.ArrowInvalid):
            return self._read(block, self.schema, self.nulls)
        return None

    def _parse_cells(self, block: Block, place: TextPosition, found: RowScan) -> pa.Table:
        rows, nulls = block, self.dialect.null_row
        if nulls and not found.tidy and b'""' + nulls in block:  # as we write a last row of nulls
            rows = self.dialect.rewritten(block, b'""' + nulls, nulls)
        try:
            table = self._read(rows, _retyped(self.schema, self.schema.names, pa.string()), [""])
        except pa.ArrowInvalid as error:
            line_of = partial(self.line_of, place=place, block=block)
            raise explained(str(error), line_of, self.dialect.delimiter, place.encoding) from None
        escaped = found.apostrophes and not self.options.raw_text
        columns, refused = {}, {}
        for each, column in zip(self.schema, table.columns, strict=True):
            cells = unescaped(in_one_piece(column)) if escaped else in_one_piece(column)
            try:
                columns[each.name] = self._convert(each.name, each.type, cells)
            except pa.ArrowInvalid:
                refused[each.name] = cells
        if refused:
            raise self._widened(refused, place, block)
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _convert(self, name: str, kind: pa.DataType, cells: pa.Array) -> pa.Array:
        missing, decimal = self.options.na_values or (), self.dialect.decimal
        unfilled = kind == UNFILLED and name in self.unfilled
        if unfilled and without(computed("ascii_trim_whitespace", cells), self.nulls).drop_null():
            raise pa.ArrowInvalid("a value")
        if kind in (pa.string(), pa.large_string()):
            cells = with_point(cells, decimal) if name in self.pointed else cells
            return without(cells, missing).cast(kind)
        if name in self.ids or name in self.plain:
            return plain_integers(without(cells, missing))
        if given := self.given.get(name):
            return converted(cells, kind, self.options.na_values, decimal, given.format)
        cells = without(computed("ascii_trim_whitespace", cells), self.nulls)
        return without((whole_numbers if self.may_widen else parsed)(cells, kind, decimal), missing)

    def _read(self, block: Block, schema: pa.Schema, nulls: Sequence[str]) -> pa.Table:
        read = pa.schema([*schema, *(pa.field(name, pa.null()) for name in self.trailing)])
        return csv.read_csv(
            block if isinstance(block, pa.Buffer) else pa.py_buffer(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self.names),
            csv.ParseOptions(
                delimiter=self.dialect.delimiter, quote_char=self.dialect.quotes and '"'
            ),
            csv.ConvertOptions(
                column_types=read,
                null_values=nulls,
                strings_can_be_null=True,
                # A lone null is written in quotes, since readers skip an empty line.
                quoted_strings_can_be_null=len(self.names) == 1,
                decimal_point=self.dialect.decimal,
                include_columns=read.names,
                include_missing_columns=True,
            ),
        ).select(schema.names)

    def _widened(
        self, refused: Mapping[str, pa.Array], place: TextPosition, block: Block
    ) -> InputError:
        """The error that asks for wider types, or refuses a cell that no type may hold.

        All the columns that a block refuses widen at once, since each would cost a pass.
        """
        schema, notices, message = self.schema, self.notices, ""
        for name, cells in refused.items():
            kind = self.schema.field(name).type
            row = first_refused(partial(self._convert, name, kind), cells)
            cell, wider = cells[row].as_py(), self._wider(name, kind, cells)
            if not message or not wider:
                message = f"{self.line_of(row, place, block)}: {cell[:40]!r} in column {name!r}"
                fits = name in self.given or is_numeral(cell, self.dialect.decimal)
                message += f" is not a plain {kind}" if fits else " is not a number"
            if not wider:
                hint = "--types, --na-values and --skip-footer"
                if is_figure(cell) and not is_numeral(cell, self.dialect.decimal):
                    hint = "--decimal; thousands must have no mark"
                return InputError(f"{message}. Mend it, or check {hint}.")
            schema = _retyped(schema, self.ids if name in self.ids else [name], wider)
            first = self.sample.get(name)  # where they start as words, text is no surprise
            if wider == pa.string() and name not in self.plain and mostly_figures(first or "0"):
                whole = "all ids are" if name in self.ids else f"{name!r} is"
                notices = (*notices, f"{message}, so {whole} text.")
        return NeedsWiderType(f"{message}.", replace(self, schema=schema, notices=notices))

    def _wider(self, name: str, kind: pa.DataType, cells: pa.Array) -> pa.DataType | None:
        """The next type that holds the cells, if the column may have another."""
        if name in self.ids or name in self.plain:
            return pa.string()
        if name in self.given or not self.may_widen:
            return None
        for wider in NUMBER_TYPES[0 if kind == UNFILLED else NUMBER_TYPES.index(kind) + 1 :]:
            with suppress(pa.ArrowInvalid):
                return self._convert(name, wider, cells).type
        return pa.string()


def _retyped(schema: pa.Schema, names: Sequence[str], kind: pa.DataType) -> pa.Schema:
    changed = set(names)
    return pa.schema([f.with_type(kind) if f.name in changed else f for f in schema])
