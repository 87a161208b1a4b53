"""Delimited text as a stream: blocks of whole rows, parsed by PyArrow in several threads.

No cell is ever altered. A column whose type turns out too narrow ends the pass with
`NeedsWiderType`, and the caller starts again.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.csv as csv

from ._arrow import computed
from ._blocks import Place, blocks, count_lines, ranges, read_range
from ._cells import NULLS, NUMBER_TYPES, is_figure, is_garbled, mostly_figures, type_of
from ._dialect import Dialect
from ._errors import InputError, first_line
from ._ids import empty_as_null, matching, plain_integers
from ._scanning import Signs, scan
from ._stream import Stream
from ._types import is_text

T = TypeVar("T")
R = TypeVar("R")
Block = Any  # bytes, a bytearray, or a buffer of PyArrow's


class NeedsWiderType(InputError):
    """`file` is the same file with a wider type for a column, to be read again from the top."""

    def __init__(self, message: str, file: "TextFile") -> None:
        super().__init__(message)
        self.file = file

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


@dataclass(frozen=True, kw_only=True)
class TextFile(Stream):
    starts: tuple[Place, ...]  # of each part's first row
    dialect: Dialect
    names: tuple[str, ...]  # of all its columns
    header: bytes = b""  # its line, where a row could not be the same
    guessed: bool = False  # whether the first row is taken as names with no numbers to judge by
    remarks: str = ""  # the comments at its top
    sample: Mapping[str, Sequence[str]] | None = None  # each column's first cells
    unsure: Mapping[str, str] = field(default_factory=dict)  # why a column's numbers cannot be read
    may_widen: bool = True
    numbers: tuple[str, ...] = ()  # columns that only a label or a code can turn into text
    ids: tuple[str, ...] = ()  # columns that are int64 only while all are plainly written integers
    trailing: tuple[str, ...] = ()  # what a delimiter at each line's end makes: no column at all
    null_text: bool = False  # whether an empty cell of text is null

    @property
    def part_count(self) -> int:
        return len(self.starts)

    def only(self, parts: slice) -> "TextFile":
        starts = self.starts[parts]
        return replace(self, starts=starts, paths=tuple(start.path for start in starts))

    def widest(self, schemas: Sequence[pa.Schema]) -> "TextFile":
        """With the narrowest types that may hold what each of these did."""
        kinds = []
        for found in map(set, zip(*(schema.types for schema in schemas), strict=True)):
            numbers = [kind for kind in NUMBER_TYPES if kind in found]
            widest = numbers[-1] if len(numbers) == len(found) else pa.string()
            kinds.append(found.pop() if len(found) == 1 else widest)
        return replace(self, schema=pa.schema(zip(self.schema.names, kinds, strict=True)))

    def select(self, names: Sequence[str]) -> "TextFile":
        return replace(super().select(names), sample=None)

    def select_typed(self, floats: Sequence[str], ids: Sequence[str] = ()) -> "TextFile":
        """Read only these columns: `ids` that are never altered, and `floats` as float64."""
        fields = [(name, pa.int64()) for name in ids] + [(name, pa.float64()) for name in floats]
        sample = self.sample and {name: self.sample[name] for name in ids}
        return replace(
            self, schema=pa.schema(fields), sample=sample, may_widen=False, ids=tuple(ids)
        )

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        for table, _, _ in self.tables(nbytes):
            yield from table.to_batches()

    def marked(self, nbytes: int, mark: Any = None) -> Iterator[tuple[Any, pa.RecordBatch]]:
        """A mark is a part's number, and a byte of its text."""
        parts, rest = {start.path: part for part, start in enumerate(self.starts)}, self
        if mark:
            first, *later = self.starts[mark[0] :]
            rest = replace(self, starts=(replace(first, offset=mark[1]), *later))
        try:
            for table, place, _ in rest.tables(nbytes):
                for index, batch in enumerate(table.to_batches()):
                    yield None if index else (parts[place.path], place.offset), batch
        except NeedsWiderType as wider:
            wider.file = replace(wider.file, starts=self.starts)  # from the top, not the mark
            raise

    def tables(self, nbytes: int) -> Iterator[tuple[pa.Table, Place, Block]]:
        """Each block's rows, with the block and its place."""
        for name in self.unsure.keys() & set(self.schema.names) - set(self.ids):
            raise InputError(self.unsure[name])
        # A cell of one digit takes two characters here, and eight bytes once it is parsed.
        size = max(1, nbytes // (4 * self.threads))
        starts, direct = list(self.starts), self.threads > 1

        def units() -> Iterator[tuple[Place, Block | int]]:
            for start in starts:
                cut = ranges if direct and start.seekable else partial(blocks, dialect=self.dialect)
                yield from cut(start, size)

        # Up to the first quote, any line's end is a row's, and each thread can read for itself.
        while True:
            with closing(_in_order(self._parse, units(), self.threads)) as parsed:
                for table, place, block in parsed:
                    if table is None:
                        part = [start.path for start in starts].index(place.path)
                        starts, direct = [place, *starts[part + 1 :]], False
                        break
                    yield table, place, block
                else:
                    return

    def line_of(self, row: int, place: Place, block: Block) -> str:
        """The file and line of a block's row, counted from 0 and without blank lines."""
        block = bytes(block)
        rows = (found for found in self.dialect.row.finditer(block) if found[0].strip(b"\r\n"))
        found = next(islice(rows, row, None), None)
        return place.named(count_lines(block[: found.start()]) if found else 0)

    def _parse(self, unit: tuple[Place, Block | int]) -> tuple[pa.Table | None, Place, Block]:
        place, block = unit
        direct = isinstance(block, int)
        block = read_range(place, block) if direct else block
        signs = scan(block, self.dialect.marks)
        if direct and (signs.quotes or not len(block)):  # its lines may not be whole rows
            return None, place, b""
        if (table := self._parse_numbers(block, signs)) is None:
            try:
                block = bytes(block)
                block = block if self.dialect.is_tidy(block) else self.dialect.tidy(block)
            except UnicodeError:
                raise place.not_text() from None
            if self.header and self.header in block:  # where files have been joined
                block = self.dialect.row.sub(self._unless_header, block)
            table = self._parse_any(place, block)
        return table, place, block

    def _unless_header(self, row: re.Match[bytes]) -> bytes:
        return row[0][len(self.header) :] if row[0].rstrip(b"\r\n") == self.header else row[0]

    def _parse_numbers(self, block: Block, signs: Signs) -> pa.Table | None:
        """The quick way, where the block's being all numbers shows that nothing needs care."""
        if (
            signs.marks
            or (signs.quotes and self.ids)
            or not set(self.schema.types) <= set(NUMBER_TYPES)
        ):
            return None
        unread = self.dialect.delimiter == " " and len(self.schema) < len(self.names)
        if unread and not self.dialect.is_tidy(bytes(block)):  # a space could pass for a field
            return None
        try:
            table = self._read(block, self.schema)
        except pa.ArrowInvalid:
            return None
        plain = not any(column.null_count for column in table.columns)
        return table if plain and not self._suspects(table, signs) else None

    def _parse_any(self, place: Place, block: Block) -> pa.Table:
        if not block.strip(b"\r\n"):
            return self.schema.empty_table()
        try:
            table = self._read(block, _retyped(self.schema, self.ids, pa.string()))
        except pa.ArrowInvalid as error:
            raise self._explain(str(error), place, block) from None
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if self.may_widen and (suspects := self._suspects(table, scan(block, ""))):
            for name, cells in self._cells(block, suspects):
                if (altered := _first_altered(cells, table[name].type)) is not None:
                    where = self.line_of(cells.index(altered).as_py(), place, block)
                    raise self._widened(where, name, altered, pa.string(), "would be altered")
        for name, column in columns.items():
            if name in self.ids:
                cells = empty_as_null(column.combine_chunks())
                columns[name] = self._as_ids(name, cells, place, block)
            elif self.null_text and is_text(column.type):
                columns[name] = empty_as_null(column)
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _suspects(self, table: pa.Table, signs: Signs) -> list[str]:
        """Columns of numbers that may not be as written: `007`, or 19 digits in a float."""
        kinds = {f.name: f.type for f in table.schema if self.may_widen or f.name in self.ids}
        numbers = [name for name, kind in kinds.items() if kind in NUMBER_TYPES]
        if not numbers or signs.padded:
            return numbers
        floats = (name for name in numbers if kinds[name] == pa.float64())
        return [
            n for n in floats if (computed("max", computed("abs", table[n])).as_py() or 0) >= 2**53
        ]

    def _cells(self, block: Block, names: Sequence[str]) -> Iterator[tuple[str, pa.Array]]:
        table = self._read(block, pa.schema([(name, pa.string()) for name in names]))
        for name in names:
            yield name, computed("ascii_trim_whitespace", table[name].combine_chunks())

    def _as_ids(self, name: str, cells: pa.Array, place: Place, block: Block) -> pa.Array:
        if self.schema.field(name).type != pa.int64():
            return cells
        if (numbers := plain_integers(cells)) is not None:
            return numbers
        odd = next(
            cell
            for cell in matching(cells, r"^(0|-?[1-9]\d{0,17})$", wanted=False).to_pylist()
            if plain_integers(pa.array([cell])) is None
        )
        where = self.line_of(cells.index(odd).as_py(), place, block)
        message = f"{where}: {odd[:40]!r} is not a plain 64-bit integer, so all ids are text."
        first = (self.sample or {}).get(name)  # where they start as words, text is no surprise
        notices = (message,) * (not first or mostly_figures(first))
        wider = replace(self, schema=_retyped(self.schema, self.ids, pa.string()), notices=notices)
        raise NeedsWiderType(message, wider)

    def _read(self, block: Block, schema: pa.Schema) -> pa.Table:
        read = pa.schema([*schema, *(pa.field(name, pa.null()) for name in self.trailing)])
        if self.reader == "cudf" and not self.trailing:
            from ._cudf import parse_rows

            if (table := parse_rows(block, self.dialect, self.names, schema)) is not None:
                return table
        return csv.read_csv(
            block if isinstance(block, pa.Buffer) else pa.py_buffer(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self.names),
            csv.ParseOptions(
                delimiter=self.dialect.delimiter, quote_char=self.dialect.quotes and '"'
            ),
            csv.ConvertOptions(
                column_types=read,
                null_values=NULLS,
                decimal_point=self.dialect.decimal,
                include_columns=read.names,
            ),
        ).select(schema.names)

    def _explain(self, error: str, place: Place, block: Block) -> InputError:
        row = re.search(r"Row #(\d+)", error)
        where = self.line_of(int(row[1]) - 1 if row else 0, place, block)
        if ragged := re.search(r"Expected (\d+) columns, got (\d+)", error):
            return InputError(
                f"{where} has {ragged[2]} field{'s' * (ragged[2] != '1')}, but the table has "
                f"{ragged[1]}, parted by {self.dialect.delimiter!r}. Give every row the same "
                "fields, start any other line with #, or check --delimiter and --skip-rows."
            )
        cell = re.search(r"column #(\d+).*invalid value '(.*)'", error, re.S)
        if "invalid UTF8" in error or (cell and "\ufffd" in cell[2]):
            return InputError(
                f"{where} is not {place.encoding}. Name its encoding with --encoding."
            )
        if not cell:
            return InputError(f"{where} cannot be read: {first_line(ValueError(error))}")
        name, value = self.names[int(cell[1])], cell[2]
        if name in self.trailing:
            return InputError(f"{where} has {value[:40]!r} in a column with no name. Give it one.")
        kind, wider = self.schema.field(name).type, type_of([value], self.dialect.decimal)
        if wider != pa.string():
            ranks = NUMBER_TYPES.index(wider), NUMBER_TYPES.index(kind) + 1
            wider = (*NUMBER_TYPES, pa.string())[max(ranks)]
        fault = "is not a number" if kind == pa.float64() or self.may_widen else "is not an integer"
        file = self._with_floats(block) if wider == pa.float64() and self.may_widen else self
        return file._widened(where, name, value, wider, fault)

    def _with_floats(self, block: Block) -> "TextFile":
        """With every column that has a decimal here as floats, since each would cost a pass."""
        whole = [field.name for field in self.schema if field.type == pa.int64()]
        decimal = rf"^-?\d*{re.escape(self.dialect.decimal)}\d+$"
        try:
            found = [name for name, cells in self._cells(block, whole) if matching(cells, decimal)]
        except pa.ArrowInvalid:  # the next pass will come to it
            return self
        return replace(self, schema=_retyped(self.schema, found, pa.float64()))

    def _widened(
        self, where: str, name: str, cell: str, kind: pa.DataType, fault: str
    ) -> InputError:
        message = f"{where}: {cell[:40]!r} in column {name!r} {fault}"
        hint = ""
        if kind == pa.string() and is_figure(cell) and re.search("[.,]", cell):
            hint = " --decimal names the decimal mark; thousands must have none."
        if not self.may_widen or (name in self.numbers and is_garbled(cell, self.dialect.decimal)):
            return InputError(f"{message}.{hint}")
        schema = _retyped(self.schema, [name], kind)
        notice = [f"{message}, so the column is text.{hint}"] * (kind == pa.string())
        wider = replace(self, schema=schema, notices=(*self.notices, *notice))
        return NeedsWiderType(f"{message}.", wider)


def _in_order(work: Callable[[T], R], items: Iterator[T], threads: int) -> Generator[R, None, None]:
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads, "outcore") as pool:
        ahead = deque(pool.submit(work, item) for item in islice(items, 2 * threads))
        while ahead:
            done = ahead.popleft().result()
            ahead.extend(pool.submit(work, item) for item in islice(items, 1))
            yield done


def _retyped(schema: pa.Schema, names: Sequence[str], kind: pa.DataType) -> pa.Schema:
    changed = set(names)
    return pa.schema([f.with_type(kind) if f.name in changed else f for f in schema])


def _first_altered(cells: pa.Array, kind: pa.DataType) -> str | None:
    """A code, or an integer that a float would round."""
    if codes := matching(cells, r"^-?0(\d+|[xX].*)$"):
        return codes[0].as_py()
    long = matching(cells, r"^[-+]?\d{16,}$").to_pylist() if kind == pa.float64() else ()
    return next((c for c in long if len(c) > 300 or int(c) != int(float(c))), None)
