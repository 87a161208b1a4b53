"""From a text file's first lines to its dialect, its header and its columns' types."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from ._blocks import MAX_ROW, Place, blocks, count_lines, lines_from
from ._cells import is_figure, is_word, mostly_figures, type_of
from ._dialect import Dialect
from ._errors import InputError, NoRows
from ._heading import Heading, Row, heading_of
from ._text import TextFile

_SAMPLE, _SAMPLE_ROWS = 64 << 10, 2000
_DELIMITERS = "\t;,|"  # in order of preference, and then spaces
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class TextOptions:
    """What the user has said of a text file. The rest is found from its first lines."""

    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    spaces: bool = True  # whether they may be the delimiter

    @classmethod
    def parse(cls, options: Any) -> "TextOptions":
        encoding, decimal, skip = map(options.get, ("encoding", "decimal", "skip_rows"))
        try:
            "".encode(encoding := encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
        mark = options.get("delimiter")
        mark = None if mark is None else _SPELLED.get(str(mark), str(mark))
        if mark is not None and not re.fullmatch(r"(?![\w\"#%.-])[\t -~]", mark, re.A):
            raise InputError(f"--delimiter {mark!r} will not do. Give one mark, `tab` or `space`.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal {decimal!r} will not do. Give a point or a comma.")
        if skip is not None and (type(skip) is bool or not hasattr(skip, "__index__") or skip < 0):
            raise InputError(f"--skip-rows {skip!r} will not do. Give a number of lines.")
        return cls(codecs.lookup(encoding).name, options.get("header"), mark, decimal, skip)


def open_text(paths: Sequence[Path], options: TextOptions) -> TextFile:
    """The first part that has rows decides for them all."""
    heads = filter(None, (_Head.of(path, options) for path in paths))
    if not (head := next(heads, None)):
        below = f" below line {options.skip_rows}" if options.skip_rows else ""
        raise NoRows(f"{paths[0]} has no rows{below}: it is empty, or holds only comments.")
    dialect = Dialect(options.delimiter or _delimiter(head, options))
    if not (rows := head.rows(dialect)):
        raise NoRows(f"{head.place.path} has no rows: its cells are all empty.")
    comment, titled = head.commented(dialect, rows), options.skip_rows is None
    heading = heading_of(head.place.path, rows, comment, options.header, titled)
    names, header = heading.names, heading.header
    body = [row.cells for row in heading.rows if len(row.cells) == len(names)]
    body = [cells for cells in body if not header or cells != header.cells]
    columns = {name: [cells[place] for cells in body] for place, name in enumerate(names)}
    decimal, unsure, notices = _decimal(head.place.path, columns, dialect.delimiter, options)
    types = {
        name: pa.float64() if name in unsure else type_of(cells, decimal)
        for name, cells in columns.items()
    }
    numeric = [place for place, name in enumerate(names) if body and mostly_figures(columns[name])]
    mixed = dialect.delimiter == "\t" and not header and len(numeric) == len(names) > 1
    dialect = replace(
        dialect, decimal=decimal, width=0 if 0 in numeric else len(names), mixed=mixed
    )
    unused = (n for n in reversed(names[1:]) if header and body)
    trailing = tuple(takewhile(lambda n: n in heading.index and not any(columns[n]), unused))
    own = [names[place] for place in numeric]
    later = [_start_of(each, dialect, heading, numeric, head) for each in heads]
    return TextFile(
        paths=tuple(paths),
        schema=pa.schema([pair for pair in types.items() if pair[0] not in trailing]),
        trailing=trailing,
        index=heading.index,
        notices=(*heading.notices, *notices),
        starts=(head.start_of(heading.line), *later),
        dialect=dialect,
        names=names,
        header=header.text.encode() if header and any(map(is_word, own)) else b"",
        guessed=bool(header) and options.header is None and not numeric,
        sample={name: cells[:100] for name, cells in columns.items()},
        unsure=unsure,
    )


@dataclass(frozen=True)
class _Head:
    """A file's first lines, from the first that is neither skipped, blank nor a comment."""

    place: Place
    line: int
    text: bytes
    above: bytes  # the last comment, if it is on the line above

    @classmethod
    def of(cls, path: Path, options: TextOptions) -> "_Head | None":
        line, above, text = (options.skip_rows or 0) + 1, b"", b""
        loose = Dialect(options.delimiter or _DELIMITERS + " ")
        for start, each in islice(lines_from(Place(path, options.encoding)), line - 1, None):  # noqa: B007
            if each.strip(b" \t\r\n,;|") and not loose.is_comment(each):
                break
            line, above = line + 1, each
        else:
            return None
        for _, block in blocks(start, _SAMPLE, loose):
            if count_lines(text := text + block) > 3:
                break
        try:
            if text.decode()[:64].count("\0") > min(64, len(text)) // 4:  # UTF-16, with no mark
                raise UnicodeError
        except UnicodeError:
            raise start.not_text() from None
        return cls(start, line, text, above)

    def start_of(self, line: int) -> Place:
        before = self.text.splitlines(keepends=True)[: max(0, line - self.line)]
        return self.place.after(sum(map(len, before)))

    def rows(self, dialect: Dialect, most: int = _SAMPLE_ROWS) -> list[Row]:
        lines = [each.decode() for each in dialect.tidy(self.text).splitlines(keepends=True)]
        reader, rows, done = csv.reader(lines, delimiter=dialect.delimiter), [], 0
        limit = csv.field_size_limit(2 * MAX_ROW)
        try:
            for cells in reader:
                if cells and len(rows) < most:
                    text = "".join(lines[done : reader.line_num]).rstrip("\r\n")
                    span = range(self.line + done, self.line + reader.line_num)
                    rows.append(Row(span, [cell.strip() for cell in cells], text))
                done = reader.line_num
        finally:
            csv.field_size_limit(limit)
        return rows

    def commented(self, dialect: Dialect, rows: Sequence[Row]) -> Row | None:
        """The comment just above the first row, as a row, if it has as many fields."""
        head = _Head(self.place, self.line - 1, self.above.decode(errors="replace").encode(), b"")
        found = head.rows(replace(dialect, marks=""))
        return found[0] if found and rows and len(found[0].cells) == len(rows[-1].cells) else None


def _delimiter(head: _Head, options: TextOptions) -> str:
    skeleton = Dialect(_DELIMITERS + " ").hide_quotes(head.text)[0].decode(errors="replace")
    lines = [line for line in re.split(r"[\r\n]+", skeleton) if line.strip()][:100]
    sniffer = csv.Sniffer()
    sniffer.preferred = [mark for mark in _DELIMITERS if mark != options.decimal]

    def sniff(some: Sequence[str]) -> str | None:
        """Sniffer is given the marks alone: it would take an apostrophe for a quote."""
        marks = "\n".join("x" + re.sub(f"[^{_DELIMITERS}]+", "", line) for line in some)
        try:
            return sniffer.sniff(marks, "".join(sniffer.preferred)).delimiter
        except csv.Error:
            return None

    words = [re.sub(r"\s*([;,|])\s*", r"\1", line).split() for line in lines]
    several = [each for each in words if len(each) > 1]
    spaced = options.spaces and 2 * len(several) >= len(words)
    figures = spaced and 2 * sum(any(map(is_figure, each)) for each in several) > len(several)
    # Below a title, neighbouring rows agree where the first rows together do not.
    votes = Counter(map(sniff, pairwise(lines))).most_common(1) if not sniff(lines[:10]) else []
    mark = votes[0][0] if votes else sniff(lines[:10])
    if mark == "\t" and spaced and len(set(map(len, words))) == 1:
        return mark if all(mark in line for line in lines) else " "
    if mark == "," and all(
        len(each) > 1 and all(map(is_figure, each)) for each in words[1:] or words
    ):
        raise InputError(
            f"{head.place.path}: its commas could part fields or mark decimals. Say which with "
            "--delimiter , or --decimal ,"
        )
    if mark or (mark := not figures and sniff(lines[:1])):
        return mark
    if figures or (spaced and len(words[0]) > 1):
        return " "
    return ";" if options.decimal == "," else ","  # one column


def _decimal(
    path: Path, columns: dict[str, list[str]], delimiter: str, options: TextOptions
) -> tuple[str, dict[str, str], list[str]]:
    """The mark, the columns that it leaves in doubt, and any notice."""
    if options.decimal or delimiter == ",":
        return options.decimal or ".", {}, []
    marked: dict[str, dict[str, str]] = {".": {}, ",": {}}  # a cell of each column that has it
    sure = Counter({".": 0, ",": 0})
    for name, cells in columns.items():
        for cell in cells if mostly_figures(cells) else ():
            if (mark := max(".,", key=cell.rfind)) in cell and is_figure(cell):
                marked[mark].setdefault(name, cell)
                sure[mark] += not _THOUSANDS.fullmatch(cell)
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if not sure.total() and marked[other]:
        remedy = "has a mark for decimals or for thousands. Name the decimal mark with --decimal."
        unsure = {n: f"{path}: {c!r} in column {n!r} {remedy}" for n, c in marked[other].items()}
        return usual, unsure, []
    if sure["."] >= sure[","] and (sure["."] or not marked[","]):
        return ".", {}, []
    cell = next(iter(marked[","].values()))
    notice = (
        f"{path}: {cell!r} is read as a number with a decimal comma. --decimal . keeps it as text."
    )
    return ",", {}, [notice] * (delimiter != ";")


def _start_of(
    head: _Head, dialect: Dialect, heading: Heading, numeric: Sequence[int], lead: _Head
) -> Place:
    """A later part has the first one's header, or none."""
    rows = head.rows(replace(dialect, width=0), heading.title + 1)
    header = heading.header
    if same := next((row for row in rows if header and row.cells == header.cells), None):
        return head.start_of(same.lines.stop)
    cells = rows[0].cells if rows else []
    named = any(is_word(cells[place]) for place in numeric if place < len(cells))
    if named or (rows and header and not numeric):
        raise InputError(
            f"{head.place.path} starts with {rows[0].text[:60]!r}, unlike {lead.place.path}. Give "
            "the parts the same columns, in the same order."
        )
    return head.place
