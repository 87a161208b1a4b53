"""The first lines of a text file, and the rows that a dialect makes of them."""

import csv
import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .._options import TextOptions
from ._blocks import MAX_ROW, TextPosition, blocks, count_lines, lines_from
from ._dialect import ANY_DELIMITER, Dialect
from ._footers import without_footer

_BYTES, _ROWS = 64 << 10, 2000


class Row(NamedTuple):
    """One parsed row near the top of a file."""

    lines: range
    cells: list[str]
    text: str
    end: TextPosition
    padded: bool  # whether it was written with spaces around a field

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Head:
    """A file from its first line that is neither skipped, blank nor a comment."""

    top: TextPosition  # below any lines that the user has skipped
    place: TextPosition
    line: int
    above: bytes  # the line above it
    remarks: str  # the first comments

    @classmethod
    def of(cls, path: Path, options: TextOptions) -> "Head | None":
        top = without_footer(TextPosition(path, options.encoding), options.skip_footer)
        line, above, remarks = (options.skip_rows or 0) + 1, b"", b""
        if not (first := next(islice(lines_from(top), line - 1, None), None)):
            return None
        loose = Dialect(ANY_DELIMITER, marks=options.marks)
        for place, block in blocks(first[0], _BYTES, None):
            filler = bytes(block[: loose.filler_end(block)])
            line, remarks = line + count_lines(filler), (remarks + filler)[:1024]
            above = (filler.splitlines(keepends=True) or [above])[-1]
            if len(filler) < len(block):
                text = remarks.decode(errors="replace")
                return cls(first[0], place.after(len(filler)), line, above, text)
        return None

    def text(self, dialect: Dialect | None) -> bytes:
        """The first text of the file, in whole rows or, with no dialect, whole lines."""
        text = b""
        for _, block in blocks(self.place, _BYTES, dialect):
            if count_lines(text := text + block) > 3:
                break
        try:
            if text.decode()[:64].count("\0") > min(64, len(text)) // 4:  # UTF-16, with no mark
                raise UnicodeError
        except UnicodeError:
            raise self.place.not_text() from None
        return text

    def rows(self, dialect: Dialect, most: int = _ROWS) -> list[Row]:
        return _rows(self.text(dialect), self.place, self.line, dialect, most)

    def comment(self, dialect: Dialect, width: int, likely_header: bool) -> Row | None:
        """The comment just above the first row, parsed as a row, if it has `width` fields."""
        text, place = self.above, self.place.after(-len(self.above))
        if likely_header:
            if dialect.delimiter == " ":  # as NumPy's `savetxt` writes one
                text = re.sub(rb"^[#%] ", b"  ", text)
        elif re.match(rb"[#%]+ .*[,;] ", text) and not re.match(rb".*[,;] ", self.text(None)):
            return None  # a sentence
        found = _rows(text, place, self.line - 1, replace(dialect, marks=""), 1)
        return found[0] if found and len(found[0].cells) == width else None


def _rows(text: bytes, place: TextPosition, line: int, dialect: Dialect, most: int) -> list[Row]:
    raw = text.splitlines(keepends=True)
    lines = [each.decode(errors="replace") for each in dialect.tidy(text).splitlines(True)]
    quoting = csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE
    reader, rows, done = csv.reader(lines, delimiter=dialect.delimiter, quoting=quoting), [], 0
    limit = csv.field_size_limit(2 * MAX_ROW)
    try:
        for cells in reader:
            own, done = slice(done, reader.line_num), reader.line_num
            place = place.after(sum(map(len, raw[own])))
            if cells:
                span, written = range(line + own.start, line + done), "".join(lines[own])
                padded = written.encode() != b"".join(raw[own])
                cells = [cell.strip() for cell in cells]
                rows.append(Row(span, cells, written.rstrip("\r\n"), place, padded))
            if len(rows) == most:
                break
    finally:
        csv.field_size_limit(limit)
    return rows
