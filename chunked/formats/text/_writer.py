"""Writing CSV and JSON Lines, and the escape that keeps a spreadsheet from running text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...columns import bytes_of, computed, in_one_piece, matches, null_where, replaced
from .._file_format import EncodedBlock, FileFormat, Placed
from ._joining import joined
from ._spelling import TEXT, as_cells, as_json, objects, text_of, with_replaced

_FORMULA = r"('*[=+\-@\t\r])"  # what a spreadsheet would run, and what looks escaped already
_SIGNED = r"^[-+](?i:[\d.,]*\d[\d.,]*(e[-+]?\d+)?%?|inf|infinity|nan)$"  # a number is no formula
_STARTS_FORMULA = np.isin(np.arange(256), list(b"'=+-@\t\r"))
_MAY_NEED_QUOTES = np.isin(np.arange(256), list(b'#%", \t\n\v\f\r'))
_LEVELS = {"gzip": 4, "zstd": 3}


@dataclass(frozen=True)
class CsvStyle:
    raw_text: bool = False  # whether formulas go unescaped
    numerals: tuple[str, ...] = ()  # columns of text that hold an input's numbers, and go unquoted
    na_values: tuple[str, ...] | None = None  # that input's


@dataclass(frozen=True)
class CsvFormat(FileFormat):
    """UTF-8 with a quoted header. Floats have the fewest digits that read back exactly.

    Bare delimiters at a file's end are what a spreadsheet leaves, and no row. So a block leaves out
    a last row of nulls, and its note says so: how that is written depends on what follows.
    """

    schema: pa.Schema
    compression: str | None = None
    style: CsvStyle = field(default_factory=CsvStyle)

    def header(self) -> bytes:
        names = pa.array(self.schema.names, TEXT)
        cells = _quoted(names if self.style.raw_text else _escaped(names))
        return bytes(_compressed(",".join(cells.to_pylist()).encode() + b"\n", self.compression))

    def encode(self, table: pa.Table) -> EncodedBlock:
        names, raw = self.schema.names, self.style.raw_text
        plain = list(map(as_cells, names, map(in_one_piece, table.columns)))
        columns = [_escaped(each) if each.type == TEXT and not raw else each for each in plain]
        escaped = any(before is not after for before, after in zip(plain, columns, strict=True))
        if len(columns) == 1 and columns[0].null_count:  # readers skip an empty line
            columns = [columns[0].cast(TEXT).fill_null("")]
        ends_in_nulls = bool(len(table)) and not any(each[-1:].drop_null() for each in columns)
        columns = [each[:-1] for each in columns] if ends_in_nulls else columns
        text = _lines(columns, [name in self.style.numerals for name in names])
        return EncodedBlock(_compressed(text, self.compression), ends_in_nulls, escaped)

    def after(self, note: bool) -> bytes:
        return self._null_row(b"") if note else b""

    def trailer(self, blocks: Sequence[Placed]) -> bytes:
        return self._null_row(b'""') if blocks and blocks[-1][1] else b""

    def _null_row(self, first: bytes) -> bytes:
        return bytes(_compressed(first + b"," * (len(self.schema) - 1) + b"\n", self.compression))


@dataclass(frozen=True)
class JsonFormat(FileFormat):
    """An object on each line, with a member for every column."""

    schema: pa.Schema
    compression: str | None = None

    def header(self) -> bytes:
        return bytes(_compressed(b"", self.compression))  # or a file with no rows would be damaged

    def encode(self, table: pa.Table) -> EncodedBlock:
        names, columns = self.schema.names, (column.combine_chunks() for column in table.columns)
        lines = objects(names, list(map(as_json, names, columns)), len(table), "\n")
        return EncodedBlock(_compressed(text_of(lines), self.compression))


def unescaped(cells: pa.Array) -> pa.Array:
    return replaced(cells, f"^'{_FORMULA}", r"\1")


def unescaped_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and re.match(_FORMULA, cell[1:]) else cell


def _compressed(text: Any, codec: str | None) -> Any:
    """A gzip member or a Zstandard frame. Readers take any number of those as one file."""
    return pa.Codec(codec, _LEVELS[codec]).compress(text) if codec else text


def _escaped(cells: pa.Array) -> pa.Array:
    """The cells with any that a spreadsheet would run escaped; the same array if there is none."""
    offsets, data = bytes_of(cells)
    if not len(data) or not _STARTS_FORMULA[data.take(offsets[:-1], mode="clip")].any():
        return cells
    formulas = matches(cells, f"^{_FORMULA}")
    if formulas.true_count:
        formulas = computed("and_not", formulas, matches(cells, _SIGNED))
    if not formulas.true_count:
        return cells
    return computed("if_else", formulas, replaced(cells, f"^{_FORMULA}", r"'\1"), cells)


def _lines(columns: list[pa.Array], bare: list[bool]) -> np.ndarray:
    """Format rows as lines of CSV. Text has quotes; in a `bare` column, only where it must."""
    pieces: list[Any] = [""]  # cells, with the text that all rows have between them
    for column, is_bare in zip(columns, bare, strict=True):
        cells, quote = column.cast(TEXT), ""
        if column.type == TEXT and is_bare:
            cells = _quoted_where_needed(cells)
        elif column.type == TEXT and column.null_count:
            cells = _quoted(cells)
        elif column.type == TEXT:
            cells, quote = _doubled(cells), '"'
        pieces[-1] += quote
        pieces += cells.fill_null("") if cells.null_count else cells, quote + ","
    pieces[-1] = pieces[-1][:-1] + "\n"
    return text_of(joined(*pieces))


def _quoted_where_needed(cells: pa.Array) -> pa.Array:
    empty = np.count_nonzero(np.diff(bytes_of(cells)[0]) == 0)
    if not empty and not _MAY_NEED_QUOTES[text_of(cells)].any():
        return cells
    special = matches(cells, r'^$|^[#%\s]|[",\r\n]|\s$')
    return computed("if_else", special, _quoted(cells), cells) if special.true_count else cells


def _quoted(cells: pa.Array) -> pa.Array:
    return null_where(joined('"', _doubled(cells.fill_null("")), '"'), cells.is_null())


def _doubled(cells: pa.Array) -> pa.Array:
    return with_replaced(cells, '"', '""') if (text_of(cells) == ord('"')).any() else cells
