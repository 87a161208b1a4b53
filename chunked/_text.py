"""Delimited text: CSV, and SNAP's edge lists with their `#` lines.

PyArrow parses. We hand it whole lines a block at a time, because its own streaming reader holds
dozens of blocks and knows no comments.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv

from ._errors import InputError, first_line
from ._ids import empty_as_null, plain_integers, trimmed
from ._types import is_text

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_LINE = 16 << 20  # characters
NULLS = ("", "NA", "N/A", "#N/A", "n/a", "NULL", "null")
_SAMPLE = 64 << 10
_COMMENT = re.compile(r"^#(?!N/A|[A-Z/0]+[!?]).*", re.M)  # but not a spreadsheet's #VALUE!
_NUMERAL = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_CODE = re.compile(r"-?(0\d+|\d{21,})")  # digits that a number would alter
_NUMBER_TYPES = (pa.int64(), pa.uint64(), pa.float64())


class NeedsWiderType(InputError):
    """A column stopped being integers. `file` is the same file, to be read again from the top."""

    def __init__(self, message: str, file: "TextFile") -> None:
        super().__init__(message)
        self.file = file

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    delimiter: str
    names: tuple[str, ...]  # of all its columns
    skip: int  # lines before the first row
    comments: bool  # whether a later line that starts with # is a comment
    schema: pa.Schema  # the columns to read
    sample: pa.Table | None = None  # the first rows, as text
    may_widen: bool = True
    blanks: bool = False  # whether tabs and spaces both part fields, as in SNAP's files
    doubt: str = ""  # a guess that the user should hear of
    ids: tuple[str, ...] = ()  # columns that are int64 only while all are plainly written integers
    null_text: bool = False  # whether an empty cell of text is null
    overhead = 0

    @classmethod
    def open(
        cls, path: Path, encoding: str, header: bool | None, spaces: bool = True
    ) -> "TextFile":
        """Find the delimiter, the header and the columns' types from the first lines.

        Without `spaces`, a space is never the delimiter.
        """
        lines = _first_lines(path, encoding)
        number, first = lines[0]
        bare = re.sub(r'"[^"]*"', "", first.strip(" "))
        delimiter = next((mark for mark in "\t;," + " " * spaces if mark in bare), ",")
        blank = cls(path, encoding, delimiter, (), 0, False, pa.schema([]))
        cells = blank._cells(first, number)
        if header is None:
            header = blank._is_header(lines, cells)
            if not header and delimiter == "," and _counts_up(cells):
                doubt = f"line {number} is read as data. If it is column names, pass --header."
                blank = replace(blank, doubt=doubt)
        names = tuple(cells) if header else tuple(map(str, range(len(cells))))
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{path}, line {number}: two columns are named {twice!r}. Rename one.")

        as_text = pa.schema([(name, pa.string()) for name in names])
        blanks = delimiter == "\t" and not header and is_numeral(cells[0])
        file = replace(blank, names=names, skip=number - 1 + header, schema=as_text, blanks=blanks)
        rows = dict(lines[header:])
        block = "\n".join(rows.get(n, "") for n in range(file.skip + 1, lines[-1][0] + 1))
        sample = file._parse(block, file.skip + 1)
        schema = pa.schema([(name, _type_of(sample[name].to_pylist())) for name in names])
        comments = schema.types[0] != pa.string() or (delimiter in "\t " and not header)
        return replace(file, schema=schema, comments=comments, sample=sample.slice(0, 100))

    def select(self, names: Sequence[str], kind: pa.DataType | None = None) -> "TextFile":
        """Read only these columns and, given a `kind`, as exactly that type."""
        schema = pa.schema([(name, kind or self.schema.field(name).type) for name in names])
        return replace(self, schema=schema, sample=None, may_widen=kind is None)

    def select_ids(self, ids: Sequence[str], numbers: Sequence[str] = ()) -> "TextFile":
        """Read only these columns: `ids` that are never altered, and `numbers` as float64."""
        fields = [(name, pa.int64()) for name in ids] + [(name, pa.float64()) for name in numbers]
        return replace(self, schema=pa.schema(fields), sample=None, may_widen=False, ids=tuple(ids))

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        # A cell of one digit takes two characters here, and eight bytes once it is parsed.
        size = max(1, nbytes // 4)
        for line, block in _blocks(self.path, self.encoding, size, self.skip, self.delimiter):
            if self.comments and "#" in block:
                block = _COMMENT.sub("", block)
            yield from self._parse(block, line).to_batches()

    def _is_header(self, lines: list[tuple[int, str]], cells: list[str]) -> bool:
        """Whether the first row is names, judged by the row below it."""
        (number, first), (_, second) = lines[0], lines[min(1, len(lines) - 1)]
        if not any(map(is_numeral, cells)):
            return not set(cells) <= set(NULLS)
        below = self._cells(second, number) if second.count('"') % 2 == 0 else cells
        words = [
            (cell, under)
            for cell, under in zip(cells, below, strict=False)
            if cell not in NULLS and not is_numeral(cell)
        ]
        if any(is_numeral(under) for _, under in words):
            return True
        # Dates, and labels such as x1 above x2, are values.
        if any(cell.isalpha() or _shape(cell) != _shape(under) for cell, under in words):
            raise InputError(
                f"{self.path}, line {number}, could be column names or a row of data. "
                "Say which with --header or --no-header."
            )
        if first.startswith('"') and not second.startswith('"'):
            return True
        counted = cells[cells[0] == "" :]  # unnamed columns, as pandas saves them
        counting = len(cells) > 1 and counted == [str(index) for index in range(len(counted))]
        labelled = cells[0] == "" and below[0] not in NULLS and not is_numeral(below[0])
        return labelled or (counting and (cells[0] == "" or "." in below[0]))

    def _cells(self, line: str, number: int) -> list[str]:
        most = [str(index) for index in range(line.count(self.delimiter) + line.count("\t") + 1)]
        row = self._read(line, number, None, {f"f{index}": pa.string() for index in most})
        return [column[0].as_py().strip() for column in row.columns]

    def _parse(self, block: str, line: int) -> pa.Table:
        if not block or block.isspace():
            return self.schema.empty_table()
        types = {f.name: pa.string() if f.name in self.ids else f.type for f in self.schema}
        table = self._read(block, line, self.names, types)
        for place, kind in enumerate(table.schema.types if self.null_text else ()):
            if is_text(kind):
                table = table.set_column(place, table.field(place), empty_as_null(table[place]))
        for name in self.ids:
            ids = self._as_ids(name, trimmed(table[name].combine_chunks(), ' "' in block))
            table = table.set_column(table.column_names.index(name), name, ids)
        return table

    def _as_ids(self, name: str, cells: pa.Array) -> pa.Array:
        if self.schema.field(name).type == pa.int64():
            if (numbers := plain_integers(cells)) is not None:
                return numbers
            fields = [f.with_type(pa.string()) if f.name in self.ids else f for f in self.schema]
            as_text = replace(self, schema=pa.schema(fields))
            raise NeedsWiderType(f"{self.path} has text ids in column {name!r}.", as_text)
        return cells

    def _read(
        self, block: str, line: int, names: Sequence[str] | None, types: dict[str, pa.DataType]
    ) -> pa.Table:
        if self.delimiter == " ":
            block = block.replace("\t", " ")
            if any(extra in f"\n{block}\n" for extra in ("  ", " \n", "\n ")):
                block = re.sub(r"(?m)^ +| +$| +(?= )", "", block)
        elif self.blanks and " " in block:
            block = re.sub(r"(?<=\S) +(?=\S)", "\t", block)
        data = (block if block.endswith("\n") else block + "\n").encode()
        try:
            return csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=names,
                    autogenerate_column_names=names is None,
                ),
                csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                csv.ConvertOptions(
                    column_types=types,
                    null_values=NULLS,
                    include_columns=list(types) if names else None,
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._explain(str(error), block, line) from None

    def _explain(self, error: str, block: str, line: int) -> InputError:
        if row := re.search(r"Row #(\d+)", error):
            line = _line_of(int(row[1]), block, line)
        where = f"{self.path}, line {line}"
        if ragged := re.search(r"Expected (\d+) columns, got (\d+)", error):
            return InputError(
                f"{where} has {ragged[2]} fields, but the first row has {ragged[1]}. "
                "Give every row the same fields, and start any other line with #."
            )
        cell = re.search(r"column #(\d+).*invalid value '(.*)'", error, re.S)
        if not cell:
            return InputError(f"{where} cannot be read: {first_line(ValueError(error))}")
        name, value = self.names[int(cell[1])], cell[2]
        kind, wider = self.schema.field(name).type, _type_of([value])
        wanted = "a number" if kind == pa.float64() or self.may_widen else "a 64-bit integer"
        message = f"{where}: {value[:40]!r} in column {name!r} is not {wanted}."
        if not self.may_widen or wider == pa.string() or kind == pa.float64():
            return InputError(message)
        wider = _NUMBER_TYPES[max(_NUMBER_TYPES.index(wider), _NUMBER_TYPES.index(kind) + 1)]
        schema = self.schema.set(self.schema.get_field_index(name), pa.field(name, wider))
        return NeedsWiderType(message, replace(self, schema=schema))


def _line_of(row: int, block: str, first: int) -> int:
    """PyArrow counts rows from 1, and leaves out empty lines."""
    filled = [index for index, text in enumerate(block.split("\n")) if text]
    return first + filled[min(row, len(filled)) - 1]


def is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell))


def _counts_up(cells: list[str]) -> bool:
    """Whether a row is 0, 1 and so on, or three or more numbers in a row, such as years."""
    if not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    numbers = list(map(int, cells))
    steady = all(after == before + 1 for before, after in pairwise(numbers))
    return steady and len(numbers) > (1 if numbers[0] == 0 else 2)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _type_of(cells: Iterable[str]) -> pa.DataType:
    """The narrowest type that holds every cell. PyArrow's own guess rounds large integers."""
    values = {cell.strip() for cell in cells}.difference(NULLS)
    if not all(map(is_numeral, values)) or any(map(_CODE.fullmatch, values)):
        return pa.string()
    if values and all(value.removeprefix("-").isdecimal() for value in values):
        numbers = list(map(int, values))
        for kind, start in ((pa.int64(), -(1 << 63)), (pa.uint64(), 0)):
            if start <= min(numbers) and max(numbers) < start + (1 << 64):
                return kind
    return pa.float64()


def _first_lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    """The first lines that are neither blank nor comments, with their numbers."""
    lines: list[tuple[int, str]] = []
    for first, block in _blocks(path, encoding, _SAMPLE, 0, "\t;,"):
        for number, text in enumerate(block.split("\n"), first):
            if text.strip() and not _COMMENT.match(text):
                lines.append((number, text))
        if len(lines) > 1:
            break
    if not lines:
        raise InputError(f"{path} has no rows: it is empty, or holds only comments.")
    return lines


def _blocks(
    path: Path, encoding: str, size: int, skip: int, delimiters: str
) -> Iterator[tuple[int, str]]:
    """Whole rows, about `size` characters at a time, with the number of the first line."""
    line = skip + 1
    try:
        stream = pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower()))
        with io.TextIOWrapper(stream, encoding) as text:
            for _ in range(skip):
                text.readline(MAX_LINE)
            while block := text.read(size):
                rest = _rest_of_row(text, block, delimiters)
                if len(rest) >= MAX_LINE:
                    line += block.count("\n")
                    raise InputError(
                        f"{path} has an unclosed quote, or a row of more than {MAX_LINE:,} "
                        f"characters, at or before line {line}."
                    )
                block += rest
                yield line, block.removeprefix("\ufeff") if line == 1 else block
                line += block.count("\n")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. If it is text, name its encoding with --encoding."
        ) from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read past line {line}: {first_line(error)}") from None


def _rest_of_row(text: io.TextIOWrapper, block: str, delimiters: str) -> str:
    """Read on to a line's end that is not inside quotes. Only a field's first quote opens any."""
    inside = f"[^{delimiters}\\n\ufeff]"
    closed = re.compile(f'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+")*+').fullmatch
    rest, line = io.StringIO(), text.readline(MAX_LINE)
    rest.write(line)
    open_quote = ('"' in block or '"' in line) and not closed(_COMMENT.sub("", block + line))
    while open_quote and line and rest.tell() < MAX_LINE:
        rest.write(line := text.readline(MAX_LINE))
        open_quote = not closed('"' + line)
    return rest.getvalue()
