"""Keys of a text file that sort by value: its numbers, amounts, dates and times.

The text is carried, and one reading must fit all of its cells. Where the first cells allow just
one, the sort takes that on trust and checks it as it goes. Otherwise, or once a cell has refuted
it, a pass over the key's column decides.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from ....chunked import InputError
from ....chunked.columns import computed, is_text
from ....chunked.formats import GivenType, Stream, as_given, first_refused, without
from ....chunked.formats.text import TextFile, widening
from ...core import Input
from ._pieces import StartAgain
from ._readings import CellShape, Reading, mostly_times, readings_of, shape_in_order

_HEAD = 200  # cells, which say whether a column is more than text
_HEAD_BYTES, _HEAD_BATCHES = 64 << 10, 64  # how far a guess looks for them

Texts = Callable[[], Iterator[pa.Array]]  # a pass over the column


@dataclass(frozen=True)
class TextKey:
    """A column of text, and what its file and the user say of it."""

    owner: str  # the input's name
    name: str
    nulls: tuple[str, ...]
    decimal: str
    settled: bool  # whether the user has named the decimal mark
    given: GivenType | None
    missing: tuple[str, ...]  # cells that `--na-values` lists, and CSV is to have as they are

    def cells(self, text: pa.Array) -> pa.Array:
        """Without padding, and null where they are missing."""
        return without(computed("ascii_trim_whitespace", text), self.nulls)

    def rivals(self, head: Sequence[str]) -> list[list[Reading]]:
        if not head or (self.given and is_text(self.given.kind)):
            return []
        if not self.given:
            return readings_of(head, self.decimal, self.settled)
        kind, format = self.given.kind, self.given.format
        return [[Reading(partial(as_given, kind=kind, decimal=self.decimal, format=format), False)]]


@dataclass(frozen=True)
class KeyReading:
    """How a key's text becomes the values that it sorts by. With no `way`, they are its bytes."""

    key: TextKey
    head: tuple[str, ...]
    way: tuple[int, int] | None = None  # which of the rivals, and which of its readings
    shape: CellShape | None = None  # that all cells have, if that is why their bytes will do

    @property
    def by_bytes(self) -> bool:
        return self.way is None and (self.shape is not None or not self.key.missing)

    @property
    def loses_spelling(self) -> bool:
        return self._reading is not None and self._reading.loses_spelling

    def __call__(self, text: pa.Array) -> pa.Array:
        try:
            return self.values(text)
        except pa.ArrowInvalid:
            raise StartAgain() from None

    def values(self, text: pa.Array) -> pa.Array:
        if self.shape and not self.shape.fits(text):
            raise pa.ArrowInvalid("a cell of another shape")
        if self._reading is None:
            return text if self.by_bytes else without(text, self.key.missing)
        # Each batch is read with the column's first cell, so that all have a zone or none has.
        first = pa.array(self.head[:1], text.type)
        cells = pa.concat_arrays([first, self.key.cells(text)])
        return without(self._reading.values(cells)[1:], self.key.missing)

    @cached_property
    def _reading(self) -> Reading | None:
        return self.way and self.key.rivals(self.head)[self.way[0]][self.way[1]]


class _BadCell(NamedTuple):
    row: int
    cell: str


def text_key(input: Input, source: object, data: Stream, name: str) -> TextKey | None:
    """The key, if it may stand for values. `source` is the input as it was opened."""
    if not isinstance(source, TextFile) or not is_text(data.schema.field(name).type):
        return None
    given, missing = source.given.get(name), input.csv_style.na_values or ()
    head = [cell for cell in source.sample[name] if cell not in source.nulls]
    # A column that was read as text has had its decimal commas, if any, made points.
    pointed = name in input.csv_style.numerals
    decimal = "." if pointed else source.dialect.decimal
    settled = pointed or source.options.decimal is not None
    if given:
        plain = is_text(given.kind)
    else:
        plain = head and not readings_of(head, source.dialect.decimal, settled)
    if plain and not missing:
        return None
    return TextKey(input.name, name, source.nulls, decimal, settled, given, missing)


def guess_reading(key: TextKey, data: Stream) -> KeyReading | None:
    """The one reading that the first cells allow. None if they allow several, or none."""

    def first_cells(stream: Stream) -> list[pa.Array] | None:
        texts, filled = [], 0
        for batch in stream.batches(_HEAD_BYTES):
            texts.append(batch[0])
            filled += len(key.cells(batch[0]).drop_null())
            if filled >= _HEAD:
                break
            if len(texts) == _HEAD_BATCHES:
                return None
        return texts

    if (texts := widening(first_cells, data.select([key.name]))) is None:
        return None
    found, _ = _readings(key, lambda: iter(texts))
    return found[0] if len(found) == 1 else None


def find_reading(key: TextKey, texts: Texts) -> KeyReading:
    """The reading that fits every cell. Raises if there is none, or two that differ."""
    found, refusals = _readings(key, texts)
    name = key.name
    if not found:
        row, cell = max(refusals)
        wanted = key.given.kind if key.given else "read as the others are"
        dated = f", or name the format, as in --types {name}=timestamp:%d/%m/%y"
        raise InputError(
            f"{key.owner} has {cell[:40]!r} in row {row + 1:,} of the key {name!r}, which is not "
            f"{wanted}. Mend it or list it in --na-values"
            f"{dated if mostly_times(_head(key, texts)) else ''}. "
            f"--types {name}=string sorts it as text."
        )
    for other in found[1:]:
        if (cell := _first_difference(found[0], other, texts)) is not None:
            raise InputError(
                f"{key.owner}: {cell[:40]!r} in the key {name!r} can be read in two ways. For "
                f"dates, name the format, as in --types {name}=date32:%d/%m/%Y; for numbers, name "
                f"the mark with --decimal. --types {name}=string sorts it as text."
            )
    return found[0]


def _head(key: TextKey, texts: Texts) -> tuple[str, ...]:
    filled = (key.cells(text).drop_null()[:_HEAD].to_pylist() for text in texts())
    return tuple(islice(chain.from_iterable(filled), _HEAD))


def _readings(key: TextKey, texts: Texts) -> tuple[list[KeyReading], list[_BadCell]]:
    """The first reading of each rival that fits all the cells, and the cells that others refuse."""
    head = _head(key, texts)
    if not (rivals := key.rivals(head)):
        return [KeyReading(key, head)], []
    shape = None if key.given else shape_in_order(head[0])
    missing = (pa.array([cell]) for cell in key.missing)
    if shape and not any(map(shape.fits, missing)) and all(map(shape.fits, texts())):
        return [KeyReading(key, head, shape=shape)], []

    found, refusals = [], []
    for rival, ways in enumerate(rivals):
        for way in range(len(ways)):
            reading = KeyReading(key, head, (rival, way))
            if (refused := _first_refused(reading, texts)) is None:
                found.append(reading)
                break
            refusals.append(refused)
        if found and not found[0].loses_spelling:  # plain numbers have no rival
            break
    return found, refusals


def _first_refused(reading: KeyReading, texts: Texts) -> _BadCell | None:
    done = 0
    for text in texts():
        try:
            reading.values(text)
        except pa.ArrowInvalid:
            place = first_refused(reading.values, text)
            return _BadCell(done + place, reading.key.cells(text)[place].as_py() or reading.head[0])
        done += len(text)
    return None


def _first_difference(one: KeyReading, other: KeyReading, texts: Texts) -> str | None:
    """The first cell that two readings read differently."""
    for text in texts():
        values = one.values(text), other.values(text)
        alike = values[0].type == values[1].type
        differ = computed("not_equal", *values) if alike else values[0].is_valid()
        if differ.true_count:
            return text[differ.index(True).as_py()].as_py()
    return None
