"""What follows a text file's last row: a footer, bare delimiters, or a row of totals."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ._arrow import computed
from ._blocks import Place, blocks, count_lines, lines_from
from ._errors import InputError
from ._sources import spans

Parsed = tuple[pa.Table, Place, Any]  # a block's rows, its place and its bytes

_TOTALS = re.compile(
    r'(?i)(^|[\t;,|])"?((grand |sub|column )?totals?( [^\t;,|]*)?|sums?|summe|gesamt\w*|totale'
    r'|totaal|итого|合计|合計|all|mean|average):?"?($|[\t;,| ]+"?[-+.\d\t;,|])'
)
_SUMMED = 8  # columns


def without_footer(top: Place, lines: int | None) -> Place:
    """The text up to its last so many lines. Blank lines at its very end do not count."""
    if not lines:
        return top
    starts, passed, kept = [(0, top)], 0, 0
    for start, block in blocks(top, 1 << 20, None):
        starts.append((passed, start))
        if filled := block.rstrip(b" \t\r\n,;|"):
            kept = max(0, passed + count_lines(filled) + 1 - lines)
        passed += count_lines(block)
    before, start = next(each for each in reversed(starts) if each[0] <= kept)
    footer, _ = next(islice(lines_from(start), kept - before, None), (top, b""))
    return replace(top, end=footer.offset) if kept else replace(top, offset=4, end=0)


def without_last_nulls(tables: Iterable[Parsed], null_row: bytes, nbytes: int) -> Iterator[Parsed]:
    """Bare delimiters are a row of nulls only if another row follows them in their file.

    Rows that had to wait for one come with no bytes, and so does that one: no read starts there.
    """
    for _, part in groupby(tables, lambda parsed: parsed[1].path):
        waiting = 0
        for table, place, block in part:
            bare = 0
            if len(table) and not table.column(0)[-1].is_valid:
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
        sums, rows, last = 0, 0, None
        for table, place, block in part:
            if len(table):
                sums, rows, last = sums + _sums(table), rows + len(table), (table, block)
            yield table, place, block
        if last and rows > 2:
            line = bytes(last[1]).rstrip().splitlines()[-1].decode(errors="replace")
            own = _sums(last[0].slice(len(last[0]) - 1))
            enough = rows > 3 and (rows - 1) * np.count_nonzero(own) >= 6  # to rule out chance
            adds_up = (enough or line[0] in "\t;,|") and np.allclose(sums, 2 * own, 1e-6, 0)
            if _TOTALS.search(line) or (adds_up and own.any()):
                raise InputError(
                    f"{path} ends with {line[:60]!r}, which looks like totals. --skip-footer 1 "
                    "leaves that row out, and --skip-footer 0 keeps it."
                )


def _sums(table: pa.Table) -> np.ndarray:
    columns = (column.cast(pa.float64(), safe=False) for column in table.columns[:_SUMMED])
    return np.array([computed("sum", column).as_py() or 0 for column in columns])
