"""From a text file's first lines to its dialect, its header and its columns' types."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from ._blocks import Place
from ._cells import is_word, mostly_figures, type_of
from ._dialect import Dialect
from ._errors import InputError, NoRows
from ._head import Head, Row
from ._heading import Heading, heading_of, is_usual
from ._marks import decimal_of, dialect_of
from ._text import TextFile
from ._text_options import TextOptions


def open_text(paths: Sequence[Path], options: TextOptions) -> TextFile:
    """The first part that has rows decides for them all."""
    heads = filter(None, (Head.of(path, options) for path in paths))
    if not (head := next(heads, None)):
        below = f" below line {options.skip_rows}" if options.skip_rows else ""
        raise NoRows(f"{paths[0]} has no rows{below}: it is empty, or holds only comments.")
    path, dialect = head.place.path, dialect_of(head, options)
    if not (rows := head.rows(dialect)):
        raise NoRows(f"{path} has no rows: its cells are all empty.")
    comment = head.comment(dialect, len(rows[-1].cells))
    heading = heading_of(path, rows, comment, options.header, options.skip_rows is None)
    names, header = heading.names, heading.header

    columns = _columns(heading, rows)
    if not mostly_figures(columns[names[0]]):  # then a row may start as a comment does
        dialect = replace(dialect, width=len(names))
        columns = _columns(heading, head.rows(dialect))
    numeric = [name for name in names if mostly_figures(columns[name])]
    decimal, unsure, notices = options.decimal, {}, []
    if not decimal:
        decimal, unsure, notices = decimal_of(path, columns, dialect.delimiter)
    mixed = dialect.delimiter == "\t" and not header and len(numeric) == len(names) > 1
    dialect = replace(dialect, decimal=decimal, mixed=mixed)

    unused = reversed(names[1:]) if header and columns[names[0]] else ()
    trailing = tuple(
        takewhile(lambda name: name in heading.index and not any(columns[name]), unused)
    )
    types = [
        (name, pa.float64() if name in unsure else type_of(columns[name], decimal))
        for name in names[: len(names) - len(trailing)]
    ]
    unlike_a_row = any(map(is_word, numeric)) or (len(names) > 1 and is_usual(names[:2]))
    later = (_start_of(each, dialect, heading, numeric, path) for each in heads)
    return TextFile(
        paths=tuple(paths),
        schema=pa.schema(types),
        index=heading.index,
        notices=(*heading.notices, *notices),
        starts=(header.end if header else head.place, *later),
        dialect=dialect,
        names=names,
        trailing=trailing,
        header=header.text.encode() if header and unlike_a_row else b"",
        guessed=bool(header) and options.header is None and not numeric,
        remarks=head.remarks,
        sample={name: cells[:100] for name, cells in columns.items()},
        unsure=unsure,
    )


def _columns(heading: Heading, rows: Sequence[Row]) -> dict[str, list[str]]:
    """The cells of the whole rows below any header, but for repeats of that."""
    names, header = heading.names, heading.header
    if header:
        rows = [r for r in rows if r.lines.start >= header.lines.stop and r.cells != header.cells]
    body = [row.cells for row in rows if len(row.cells) == len(names)]
    return {name: [cells[place] for cells in body] for place, name in enumerate(names)}


def _start_of(
    head: Head, dialect: Dialect, heading: Heading, numeric: Sequence[str], lead: Path
) -> Place:
    """A later part has the first one's header, or none."""
    header, comment = heading.header, head.comment(dialect, len(heading.names))
    rows = head.rows(replace(dialect, width=0), heading.title + 1)
    odd = None
    for row in [*[comment] * bool(comment), *rows] if header else ():
        assert row and header
        if row.cells == header.cells:
            return row.end
        odd = odd or (row if sorted(row.cells) == sorted(header.cells) else None)
    cells = dict(zip(heading.names, rows[0].cells, strict=False)) if rows else {}
    if (
        odd
        or any(is_word(cells.get(name, "")) for name in numeric)
        or (rows and header and not numeric)
    ):
        raise InputError(
            f"{head.place.path} starts with {(odd or rows[0]).text[:60]!r}, unlike {lead}. Give "
            "the parts the same columns in the same order or, with no header, pass --no-header."
        )
    return head.top if dialect.width else head.place
