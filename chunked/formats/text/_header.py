"""Which of a text file's first rows are a title, which is the header, and which are data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from .._cells import NULLS, is_figure, is_word, mostly_figures
from .._options import TextOptions
from ._head import Row

_USUAL_NAMES = {"source", "target", "src", "dst", "from", "to", "id", "vertex", "node", "name"}
_MISSING = re.compile(r"\W+|\\N|<NA>|None")  # what others write for a missing number
_LONGEST_TITLE = 100  # rows


@dataclass(frozen=True)
class Heading:
    """A text file's column names, with its header row and the length of any title."""

    names: tuple[str, ...]
    index: tuple[str, ...]  # columns that have no name in the header, or nothing at all
    header: Row | None
    title: int  # rows above the header


def is_usual(cells: Sequence[str]) -> bool:
    """Whether these words are surely column names, even above text."""
    return {cell.lower() for cell in cells} <= _USUAL_NAMES


def heading_of(
    path: Path, rows: Sequence[Row], comment: Row | None, options: TextOptions
) -> Heading:
    """Decide which of the first rows are a title and which is the header.

    `comment` is a comment just above the rows that has as many fields.
    """
    usual, header = Counter(len(row.cells) for row in rows).most_common(1)[0][0], options.header
    width = len(rows[0].cells) if usual == 1 else usual
    title = _title_of(rows, width) if options.skip_rows is None and header is not False else 0
    if title:
        header, rows = True, rows[title:]
    elif comment and options.comments is None and _is_marked_header(path, comment, rows, header):
        header, rows = True, [comment, *rows]
    first, cells = rows[0], _widened(path, rows, width, header)
    if header is None:
        missing = dict.fromkeys(filter(None, options.na_values or ()), "NA")
        judged = [row._replace(cells=[missing.get(c, c) for c in row.cells]) for row in rows[:10]]
        header = len(first.cells) < width or _is_header(path, judged)
    if header:
        blank = [place for place, cell in enumerate(cells) if not cell]
        names = [c if c or n == blank[0] else f"Unnamed: {n}" for n, c in enumerate(cells)]
    else:
        names = list(map(str, range(width)))
        last = max(row.filled and _last(row) for row in rows)
        blank = range(last + 1, width)
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(
            f"{path}, line {first.lines.start}: two columns are named {twice!r}. Rename one, or if "
            "this is no header, pass --no-header."
        )
    return Heading(
        tuple(names),
        tuple(names[place] for place in blank),
        first if header else None,
        title,
    )


def _last(row: Row) -> int:
    return max(place for place, cell in enumerate(row.cells) if cell)


def _is_marked_header(path: Path, comment: Row, rows: Sequence[Row], header: bool | None) -> bool:
    """Whether a line that starts as a comment does is the header, as `#,name` or `% share` is."""
    columns = zip(*(row.cells for row in rows[1:9] or rows), strict=False)
    numeric = [place for place, cells in enumerate(columns) if mostly_figures(cells)]
    if any(is_word(cell) for place, cell in enumerate(rows[0].cells) if place in numeric):
        return False  # the header is below it
    spaced = re.match(r"\s*[#%]+\s", comment.text)
    numbering = comment.cells[0] in ("#", "%") and len(comment.cells) > 1 and 0 in numeric
    if (header and numeric) or (header is None and numbering and not re.match(". ", comment.text)):
        return True
    cells = [comment.cells[0].lstrip("#%"), *comment.cells[1:]]
    fits = not spaced and not any(is_word(cells[n]) for n in numeric if n < len(cells))
    if (fits or header) and not is_usual(rows[0].cells[:2]):
        raise marked_row_error(f"{path}, line {comment.lines.start}")
    return False


def marked_row_error(where: str) -> InputError:
    return InputError(
        f"{where} starts as a comment does, and has a row's fields. If it is a row or the header, "
        "pass --no-comments; if it is a comment, pass --comments."
    )


def _title_of(rows: Sequence[Row], width: int) -> int:
    """How many rows there are above a header, each of them unlike a row of the table."""
    full = [row.cells for row in rows if len(row.cells) == width]
    numeric = [n for n in range(width) if mostly_figures(c[n] for c in full[len(full) // 2 :])]
    title = 0
    for place, row in enumerate(rows[:_LONGEST_TITLE] if width > 1 else ()):
        above, known = rows[:place], is_usual(row.cells[:2])
        cells = [row.cells[n] for n in numeric] if len(row.cells) == width else row.cells
        if any(map(is_figure, cells)) and not any(map(is_word, cells)):
            break  # data
        if len(row.cells) != width or not place:
            continue
        apart = row.lines.start > above[-1].lines.stop  # by a blank line
        if numeric:
            named = all(is_word(row.cells[n]) or (n, row.cells[n]) == (0, "") for n in numeric)
            fuller = all(len(each.cells) != width or each.filled < row.filled for each in above)
            over = all(_is_data(each, width, numeric) for each in rows[place + 1 : place + 2])
            if named and any(cells) and over and (apart or fuller):
                title = place
        elif apart and known:
            return place
        elif not title and row.filled > 1 and not _lacks_labels(above[-1], rows[place:], width):
            lone = (len(each.cells) != width or not any(each.cells[1:]) for each in above)
            title = place if all(lone) else 0
    return title


def _is_data(row: Row, width: int, numeric: Sequence[int]) -> bool:
    return len(row.cells) == width and not all(is_word(row.cells[n]) for n in numeric)


def _lacks_labels(header: Row, rows: Sequence[Row], width: int) -> bool:
    """Whether a header leaves out the column of row labels, as R's `write.table` does."""
    quoted = all(row.text.startswith('"') for row in (header, *rows[:5])) and header.text[-1] == '"'
    counted = len(rows) > 2 and all(row.cells[0] == str(n) for n, row in enumerate(rows[:9], 1))
    return len(header.cells) == width - 1 and (quoted or (counted and width > 3))


def _widened(path: Path, rows: Sequence[Row], width: int, header: bool | None) -> list[str]:
    """The first row's cells, with one more if it is a header that leaves a column out."""
    first, *rest = rows
    if len(first.cells) == width - 1 and header is not False and all(map(is_word, first.cells)):
        if not any(row.cells[-1] for row in rest):
            return [*first.cells, ""]
        if header or _lacks_labels(first, rest, width):
            return ["", *first.cells]
    padded = header is None and width > 1 and is_word(first.cells[0]) and first.filled == 1
    padded = padded and any(row.filled > 1 for row in rest[:1])
    if len(first.cells) == width and not padded:
        return first.cells
    even = (n for n in range(len(rest)) if all(len(r.cells) == width for r in rest[n : n + 5]))
    start = rest[next(even, 0)].lines.start
    count = 1 if padded else len(first.cells)
    fields = "field" if count == 1 else "fields"
    raise InputError(
        f"{path}, line {first.lines.start} has {count} {fields}, but most rows "
        f"have {width}. If the table starts at line {start}, pass --skip-rows {start - 1}; "
        "otherwise check --delimiter, --decimal and --header."
    )


def _is_header(path: Path, rows: Sequence[Row]) -> bool:
    """Whether the first row is names, judged by those below it."""
    first, second = rows[0], rows[min(1, len(rows) - 1)]
    cells, below = first.cells, second.cells
    if not any(map(is_figure, cells)):
        return not set(cells) <= set(NULLS)
    counted = cells[cells[0] == "" :]  # unnamed columns, as pandas and we save them
    counting = counted == [str(index) for index in range(len(counted))]
    quoted = [row.text.count('"') >= 2 * len(cells) for row in (first, second)]
    if quoted[0] and (not quoted[1] or (counting and not all(map(is_figure, below)))):
        return True
    words = [(cell, under) for cell, under in zip(cells, below, strict=False) if is_word(cell)]
    if any(is_figure(under) and not _MISSING.fullmatch(cell) for cell, under in words):
        return True
    firsts = [row.cells[0] for row in rows[1:10]]
    if cells[0] == "" and firsts and (counting or is_word(below[0]) or _counts_up(firsts)):
        return True
    # Dates, and labels such as x1 above x2, are values.
    odd = any(cell.isalpha() or _shape(cell) != _shape(under) for cell, under in words)
    if odd or (cells[0] == "" and len(firsts) > 2 and all(firsts) and len(cells) > 2):
        raise InputError(
            f"{path}, line {first.lines.start}, could be column names or a row of data. "
            "Say which with --header or --no-header."
        )
    if first.text.startswith('"') and not second.text.startswith('"'):
        return True
    return counting and len(cells) > 1 and bool(re.search("[.,]", below[0]))


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these are 0, 1 and so on, or three or more numbers in a row."""
    start = int(cells[0]) if cells[0].isdecimal() and len(cells[0]) < 9 else 0
    steady = list(cells) == list(map(str, range(start, start + len(cells))))
    return steady and len(cells) > (1 if start == 0 else 2)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
