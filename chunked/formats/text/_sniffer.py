"""From a text file's first lines to its dialect, its header and its columns' types."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from ...errors import InputError, NoRows
from .._cells import NULLS, is_word, mostly_figures, nulls_of, type_of
from .._given_types import types_by_name
from .._options import TextOptions
from .._packed_list import PackedList
from .._part_schemas import drift_notice
from ._blocks import TextPosition
from ._delimiters import decimal_of, dialect_of
from ._dialect import Dialect
from ._head import Head, Row
from ._header import Heading, heading_of, is_usual
from ._text_file import TextFile
from ._writer import unescaped_cell


def open_text(paths: Sequence[Path], options: TextOptions) -> TextFile:
    """Open text parts as one stream. The first that has rows decides the dialect and types."""
    heads = filter(None, (Head.of(path, options) for path in paths))
    if not (head := next(heads, None)):
        below = f" below line {options.skip_rows}" if options.skip_rows else ""
        raise NoRows(
            f"{paths[0]} has no rows{below}: it is empty, or holds only comments. If rows start "
            "with # or %, pass --no-comments."
        )
    path, dialect = head.place.path, dialect_of(head, options)
    if not (rows := head.rows(dialect)):
        raise NoRows(f"{path} has no rows: its cells are all empty.")
    names_wanted = bool(options.header) and not any(map(is_word, rows[0].cells))
    comment = head.comment(dialect, len(rows[-1].cells), names_wanted)
    heading = heading_of(path, rows, comment, options)
    header, nulls = heading.header, nulls_of(options.na_values)
    names = heading.names if options.raw_text else tuple(map(unescaped_cell, heading.names))
    first = names[0]

    rows = _body(heading, rows)
    columns = _columns(names, rows, options)
    numeric = [name for name in names if mostly_figures(columns[name], nulls)]
    if options.comments is None:
        dialect = replace(
            dialect, width=len(names), numbers=bool(numeric), numbered=first in numeric
        )
    if first not in numeric:  # then a row may start as a comment does
        rows = _body(heading, head.rows(dialect))
        columns = _columns(names, rows, options)
    decimal, unsure = options.decimal, {}
    if not decimal:
        decimal, unsure = decimal_of(path, columns, dialect.delimiter)
    mixed = dialect.delimiter == "\t" and not header and len(numeric) == len(names) > 1
    dialect = replace(dialect, decimal=decimal, mixed=mixed)

    unused = reversed(names[1:]) if header and columns[first] else ()
    trailing = tuple(
        takewhile(lambda name: name in heading.index and not any(columns[name]), unused)
    )
    quoted = {name for place, name in enumerate(names) if _is_quoted(rows[:9], place)}
    starts, layouts = PackedList([header.end if header else head.place]), {}
    for each in heads:
        if trailing or not _has_drifted(each, dialect, heading):
            starts.append(_start_of(each, dialect, heading, numeric, head))
            continue
        settled = {"header": True, "decimal": decimal, "delimiter": dialect.delimiter, "types": ()}
        other = open_text([each.place.path], replace(options, **settled))
        starts.append(other.starts[0])
        layouts[each.place.path] = other.names
        quoted |= other.quoted - columns.keys()
        columns |= {name: list(other.sample[name]) for name in other.names if name not in columns}
    if len(columns) > len(names):
        layouts, names = dict.fromkeys(paths, names) | layouts, tuple(columns)
    given = types_by_name(options.types, names, path)
    types = [
        (name, given[name].kind if name in given else type_of(columns[name], decimal, nulls))
        for name in names[: len(names) - len(trailing)]
    ]
    unlike_a_row = any(map(is_word, numeric)) or (len(names) > 1 and is_usual(names[:2]))
    guessed_data = header is comment and names_wanted if header else options.header is None
    distinct = set(layouts.values())
    notices = [*drift_notice([n for n in names if any(n not in own for own in distinct)])]
    if header and heading.title:
        notices.append(
            f"{path}: the header is line {header.lines.start}, below a title. --skip-rows says so "
            "too, and spares this notice."
        )
    return TextFile(
        paths=PackedList(paths),
        schema=pa.schema(types),
        index=heading.index,
        notices=tuple(notices),
        starts=starts,
        layouts=layouts,
        dialect=dialect,
        names=names,
        options=options,
        given=given,
        trailing=trailing,
        header=header.text.encode() if header and unlike_a_row else b"",
        guessed=bool(header) and options.header is None and not numeric,
        guessed_data=guessed_data,
        remarks=head.remarks,
        sample={name: cells[:100] for name, cells in columns.items()},
        quoted=frozenset(quoted),
        all_quoted=all(r.text.count('"') >= 2 * r.filled for r in (header, *rows[:9]) if r),
        padded=all(row.padded for row in ([header] if header else rows[:9])),
        unsure={name: why for name, why in unsure.items() if name not in given},
    )


def _body(heading: Heading, rows: Sequence[Row]) -> list[Row]:
    """The whole rows below any header, but for repeats of that."""
    if header := heading.header:
        rows = [r for r in rows if r.lines.start >= header.lines.stop and r.cells != header.cells]
    return [row for row in rows if len(row.cells) == len(heading.names)]


def _columns(names: Sequence[str], rows: list[Row], options: TextOptions) -> dict[str, list[str]]:
    cell_of = str if options.raw_text else unescaped_cell
    return {name: [cell_of(row.cells[place]) for row in rows] for place, name in enumerate(names)}


def _is_quoted(rows: Sequence[Row], place: int) -> bool:
    found = [f'"{row.cells[place]}"' in row.text for row in rows if row.cells[place] not in NULLS]
    return bool(found) and all(found)


def _has_drifted(head: Head, dialect: Dialect, heading: Heading) -> bool:
    """Whether a later part has a header of its own, with most of the first one's names."""
    rows = head.rows(replace(dialect, width=0), heading.title + 1)
    if not heading.header or len(rows) <= heading.title:
        return False
    if any(row.cells == heading.header.cells for row in rows):
        return False
    ours, theirs = set(heading.header.cells) - {""}, set(rows[heading.title].cells)
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _start_of(
    head: Head, dialect: Dialect, heading: Heading, numeric: Sequence[str], lead: Head
) -> TextPosition:
    """Where a later part's data starts. It must have the first part's header, or none."""
    header, odd = heading.header, None
    rows = head.rows(replace(dialect, width=0), heading.title + 1)
    if header:
        comment = head.comment(dialect, len(heading.names), likely_header=True)
        for row in filter(None, [comment, *rows]):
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
            f"{head.place.path} starts with {(odd or rows[0]).text[:60]!r}, unlike "
            f"{lead.place.path}. Give the parts headers that share most of their names or, with no "
            "header, pass --no-header."
        )
    return head.place if head.remarks == lead.remarks and not header else head.top
