"""What follows a text file's last row: a footer, bare delimiters, or a row of totals."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import spans
from ...columns import computed, is_number
from ...errors import InputError
from ._blocks import TextPosition, blocks, count_lines, lines_from
from ._dialect import Dialect

Parsed = tuple[pa.Table, TextPosition, Any]  # a block's rows, its place and its bytes

_TOTALS = re.compile(
    r'((^|[\t;,|])"?(?i:(grand |sub|column )?totals?( [^\t;,|]*)?|sums?|summe|gesamt\w*|totale'
    r'|totaal|итого|合计|合計)|^[\t;,|]*"?(All|(?i:mean|average))):?"?($|[\t;,| ]+"?[-+.\d\t;,|])'
)
_SUMMED = 8  # columns


def without_footer(top: TextPosition, lines: int | None) -> TextPosition:
    """The range of the text that leaves out its last `lines` lines."""
    if not lines:
        return top
    count, starts = _counted_lines(top)
    if (kept := count - lines) <= 0:
        return replace(top, offset=4, end=0)  # past any BOM, and empty
    before, start = next(each for each in reversed(starts) if each[0] <= kept)
    footer, _ = next(islice(lines_from(start), kept - before, None))
    return replace(top, end=footer.offset)


def _counted_lines(top: TextPosition) -> tuple[int, list[tuple[int, TextPosition]]]:
    """The number of lines above any final blank ones, and the number above each block."""
    starts, passed, count = [], 0, 0
    for start, block in blocks(top, 1 << 20, None):
        starts.append((passed, start))
        if filled := block.rstrip(b" \t\r\n,;|"):
            count = passed + count_lines(filled) + 1
        passed += count_lines(block)
    return count, starts


def without_last_nulls(
    tables: Iterable[Parsed], dialect_of: Callable[[Path], Dialect], nbytes: int
) -> Iterator[Parsed]:
    """Bare delimiters are a row of nulls only if another row follows them in their file.

    Rows that had to wait for one come with no bytes, and so does that one: no read starts there.
    """
    for path, part in groupby(tables, lambda parsed: parsed[1].path):
        waiting, null_row = 0, dialect_of(path).null_row
        for table, place, block in part:
            bare = 0
            if null_row and len(table) and not table.column(0)[-1].is_valid:
                filled = len(bytes(block).rstrip(null_row[:1] + b"\r\n"))
                bare = bytes(block)[filled:].splitlines()[bool(filled) :].count(null_row)
            if bare < len(table):
                for start, stop in spans(0, waiting, max(1, nbytes // (8 * table.num_columns))):
                    nulls = [pa.nulls(stop - start, kind) for kind in table.schema.types]
                    yield pa.Table.from_arrays(nulls, schema=table.schema), place, b""
                yield table.slice(0, len(table) - bare), place, b"" if waiting else block
                waiting = 0
            waiting += bare


def refusing_totals(tables: Iterable[Parsed]) -> Iterator[Parsed]:
    """Refuse a file whose last row is called totals, or is the sum of the rows above it."""
    for path, part in groupby(tables, lambda parsed: parsed[1].path):
        sums, rows, last = np.zeros((2, 1)), 0, None
        for parsed in part:
            if len(parsed[0]):
                sums, rows, last = sums + _sums(parsed[0]), rows + len(parsed[0]), parsed
            yield parsed
        if not last or rows < 3:
            continue
        table, place, block = last
        lines = [line.decode(errors="replace") for line in bytes(block).rstrip().splitlines()]
        labelled = len(list(takewhile(_TOTALS.search, reversed(lines))))
        own, unnamed = _sums(table.slice(len(table) - 1)), lines[-1][0] in "\t;,|"
        with np.errstate(all="ignore"):  # a column may hold infinities
            adds_up = _adds_up(own[0], sums - own, rows - 1, unnamed)
        if labelled or adds_up:
            footer = _counted_lines(place)[0] - len(lines) + max(1, labelled)
            raise InputError(
                f"{path} ends with {lines[-1][:60]!r}, which looks like totals. --skip-footer "
                f"{footer} leaves that out of each file, and --skip-footer 0 keeps it."
            )


def _adds_up(last: np.ndarray, above: np.ndarray, rows: int, unnamed: bool) -> bool:
    """Whether a row holds the sums of so many others, and not by chance."""
    sums, squares = above
    if unnamed and last.any() and np.allclose(last, sums, 1e-6, 0):
        return True
    # One column is enough if it dwarfs the others, by more than a series that doubles would.
    if rows > 4 and (np.isclose(last, sums, 1e-3, 0) & (squares < 0.3 * last**2)).any():
        return True
    summed = last != 0 if unnamed else slice(None)
    enough = rows > 2 and rows * int(np.count_nonzero(last)) >= 6
    return enough and np.allclose(last[summed], sums[summed], 1e-6, 0)


def _sums(table: pa.Table) -> np.ndarray:
    """The sums of the first few columns, and of their squares."""
    sums = []
    for column in table.columns[:_SUMMED]:
        if not is_number(column.type):  # it is only there for a filter
            continue
        values = column.cast(pa.float64(), safe=False)
        squares = computed("multiply", values, values)
        sums.append([computed("sum", each).as_py() or 0 for each in (values, squares)])
    return np.transpose(sums)
