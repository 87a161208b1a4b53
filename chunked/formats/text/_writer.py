"""Writing CSV, and the escape that keeps a spreadsheet from running its text."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv

from ...columns import computed, matches, replaced
from ...errors import InputError

_FORMULA = r"('*[=+\-@\t\r])"  # what a spreadsheet would run, and what looks escaped already
_SIGNED = r"^[-+](?i:[\d.,]*\d[\d.,]*(e[-+]?\d+)?%?|inf|infinity|nan)$"  # a number is no formula


@dataclass(frozen=True)
class CsvStyle:
    raw_text: bool = False  # whether formulas go unescaped
    numerals: tuple[str, ...] = ()  # columns of text that hold an input's numbers, and go unquoted
    na_values: tuple[str, ...] | None = None  # that input's


def write_csv(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], style: CsvStyle
) -> bool:
    """UTF-8 with a quoted header. Floats have the fewest digits that read back exactly.

    Returns whether any cell was escaped.
    """
    names, altered, ends_in_nulls = pa.array(schema.names), False, False
    names = (names if style.raw_text else _escaped(names)).to_pylist()
    bare = [name in style.numerals for name in schema.names]
    with path.open("wb") as file:
        csv.write_csv(schema.empty_table().rename_columns(names), file)
        for batch in filter(len, batches):
            for name, column in zip(schema.names, batch.columns, strict=True):
                _check_years(name, column)
            plain = list(map(_printable, batch.columns))
            columns = [c if style.raw_text or not _is_text(c) else _escaped(c) for c in plain]
            altered |= any(a is not b for a, b in zip(plain, columns, strict=True))
            ends_in_nulls = len(columns) > 1 and not any(column[-1].is_valid for column in columns)
            if len(columns) == 1 and columns[0].null_count:  # readers skip an empty line
                columns = [columns[0].cast(pa.large_string()).fill_null("")]
            if any(bare):
                file.write(_lines(columns, bare))
            else:
                csv.write_csv(
                    pa.record_batch(columns, names), file, csv.WriteOptions(include_header=False)
                )
        if ends_in_nulls:  # bare delimiters at the end are what a spreadsheet leaves, and no row
            file.seek(-len(names), os.SEEK_CUR)
            file.write(b'""' + b"," * (len(names) - 1) + b"\n")
    return altered


def unescaped(cells: pa.Array) -> pa.Array:
    return replaced(cells, f"^'{_FORMULA}", r"\1")


def unescaped_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and re.match(_FORMULA, cell[1:]) else cell


def _escaped(cells: pa.Array) -> pa.Array:
    """The cells with any that a spreadsheet would run escaped; the same array if there is none."""
    formulas = matches(cells, f"^{_FORMULA}")
    if formulas.true_count:
        formulas = computed("and_not", formulas, matches(cells, _SIGNED))
    if not formulas.true_count:
        return cells
    return computed("if_else", formulas, replaced(cells, f"^{_FORMULA}", r"'\1"), cells)


def _lines(columns: list[pa.Array], bare: list[bool]) -> pa.Buffer:
    """Format rows as lines of CSV.

    PyArrow's writer quotes all text. Here a `bare` column has quotes only where it must.
    """
    empty, quote, comma, end = (pa.scalar(mark, pa.large_string()) for mark in ("", '"', ",", "\n"))
    fields = []
    for column, is_bare in zip(columns, bare, strict=True):
        cells = column.cast(pa.large_string())
        special = matches(cells, r'^$|^[#%\s]|[",\r\n]|\s$') if is_bare else None
        if _is_text(column) and (special is None or special.true_count):
            quoted = _joined([quote, replaced(cells, '"', '""', None), quote], empty)
            cells = quoted if special is None else computed("if_else", special, quoted, cells)
        fields.append(cells.fill_null(empty))
    lines = _joined([_joined(fields, comma), end], empty)
    return lines.buffers()[2][: computed("sum", computed("binary_length", lines)).as_py()]


def _joined(pieces: list[pa.Array], between: pa.Scalar) -> pa.Array:
    return computed("binary_join_element_wise", *pieces, between)


def _check_years(name: str, column: pa.Array) -> None:
    """Raise for a year that PyArrow cannot format: it would write a complaint into the cell."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        kind = pa.timestamp(column.type.unit) if pa.types.is_timestamp(column.type) else column.type
        ends = computed("min_max", column.cast(kind)).values()
        if any(str(end.cast(pa.string())).startswith("<") for end in ends):
            raise InputError(
                f"column {name!r} has a time past the year 32767, which CSV cannot hold. Check its "
                "unit, or use another format."
            )


def _printable(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    text = column.type in (pa.string(), pa.string_view())
    return column.cast(pa.large_string()) if text else column


def _is_text(column: pa.Array) -> bool:
    return column.type == pa.large_string()
