"""A table's column: its values, with validity if it has nulls and offsets if their sizes vary."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..arrays import Appender, ColumnOf, Filled, Present, Source, WithGaps, spans
from ..errors import InputError
from ._arrow import longest_text, places_in, recast, to_numpy
from ._categories import Categories, whole_type
from ._packing import bytes_of, pack, unpack
from ._types import storage_of

Metadata = Mapping[bytes, bytes]


@dataclass(frozen=True)
class Column:
    """A table's column: its name and type, and the sources of its values and its nulls."""

    name: str
    type: pa.DataType
    values: Source
    validity: Source | None = None
    offsets: Source | None = None
    declared: pa.DataType | None = None  # the type that a table gives it, if not `type`
    categories: Categories | None = None  # where that is a dictionary, unless they are too many
    nullable: bool = True
    metadata: Metadata = field(default_factory=dict, compare=False)
    # That of the table that it came from. A table keeps it while it has no column from elsewhere.
    table_metadata: Metadata = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, name: str, values: Source, kind: pa.DataType | None = None) -> "Column":
        """Missing integers become nulls. Times, which are integers, need their `kind`."""
        if values.dtype.kind == "c":
            raise InputError(f"column {name!r} holds {values.dtype}. Only real numbers will do.")
        if isinstance(values, ColumnOf) and isinstance(values.source, WithGaps):
            values = values.source.column(values.index)
        validity = None
        if isinstance(values, WithGaps) and values.has_nulls:
            values, validity = Filled(values), Present(values)
        return cls(name, kind or pa.from_numpy_dtype(values.dtype), values, validity)

    @property
    def arrow_field(self) -> pa.Field:
        kind = whole_type(self.type if self.declared is None else self.declared, self.categories)
        nullable = self.nullable or self.validity is not None
        return pa.field(self.name, kind, nullable, self.metadata or None)

    @property
    def ranks(self) -> "Column | None":
        """For an ordered category, each row's place in that order, which is what it sorts by."""
        if self.categories is None or not (self.categories.ordered and self.categories.settled):
            return None
        return Column(self.name, pa.int32(), _Ranks(self, self.categories.values), self.validity)

    @property
    def rows(self) -> int:
        return self.offsets.shape[0] - 1 if self.offsets else self.values.shape[0]

    @property
    def arrays(self) -> dict[str, Source]:
        parts = {"values": self.values, "validity": self.validity, "offsets": self.offsets}
        return {name: part for name, part in parts.items() if part is not None}

    def read(self, start: int, stop: int) -> pa.Array:
        valid = _slice(self.validity, start, stop) if self.validity else None
        buffers = [None if valid is None else np.packbits(valid, bitorder="little")]
        if self.offsets is None:
            values = _slice(self.values, start, stop)
            buffers.append(
                np.packbits(values, bitorder="little") if values.dtype == bool else values
            )
        else:
            offsets = _slice(self.offsets, start, stop + 1)
            buffers += [
                offsets - offsets[0],
                _slice(self.values, int(offsets[0]), int(offsets[-1])),
            ]
        shared = [None if each is None else pa.py_buffer(each) for each in buffers]
        return pa.Array.from_buffers(self.type, stop - start, shared)

    def read_as(self, kind: pa.DataType, start: int, stop: int) -> pa.Array:
        """Read a range of rows as `kind`, the type that the column had before it was stored."""
        return restored(self.read(start, stop), kind, self.categories)

    def text_bytes(self, start: int, stop: int) -> int:
        if self.offsets is None:
            return 0
        first, last = (_slice(self.offsets, row, row + 1)[0] for row in (start, stop))
        return int(last - first)


def restored(values: pa.Array, kind: pa.DataType, categories: Categories | None) -> pa.Array:
    """Convert a column's stored values back to the Arrow type that they came as."""
    if kind == pa.null():
        return pa.nulls(len(values))
    if values.type == pa.large_binary():
        return unpack(values, kind)
    if not pa.types.is_dictionary(kind):
        return values if values.type == kind else values.cast(kind)
    if categories is not None:
        return categories.encode(values, kind)
    if pa.types.is_dictionary(values.type):
        return values.cast(kind)
    return values.dictionary_encode().cast(kind)


def _slice(source: Source, start: int, stop: int) -> np.ndarray:
    out = np.empty(stop - start, source.dtype)
    source.read(out, start)
    return out


@dataclass(frozen=True)
class AsFloats:
    """A column of decimals, which are stored as text, as float64 with NaN for null."""

    column: Column
    dtype = np.dtype("float64")
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.column.rows,)

    def overhead(self, nbytes: int) -> int:
        return 10 * nbytes + self.column.values.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        numbers = self.column.read(row, row + len(out)).cast(pa.float64())
        out[:] = np.where(to_numpy(numbers.is_valid()), to_numpy(numbers), np.nan)


@dataclass(frozen=True)
class _Ranks:
    """Each row's place among the categories, and -1 for null."""

    column: Column
    categories: pa.Array = field(compare=False)
    dtype = np.dtype("int32")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.column.rows,)

    @property
    def grain(self) -> tuple[int, int]:
        return (self.column.offsets or self.column.values).grain

    def overhead(self, nbytes: int) -> int:
        reading = max(array.overhead(nbytes) for array in self.column.arrays.values())
        table = 2 * self.categories.nbytes + 48 * len(self.categories)  # Arrow's hash table
        return reading + table + max(nbytes, 4096 * self._row_bytes)

    @property
    def _row_bytes(self) -> int:
        return 48 + (longest_text(self.categories) if self.column.offsets else 0)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for start, stop in spans(row, row + len(out), max(4096, out.nbytes // self._row_bytes)):
            out[start - row : stop - row] = places_in(
                self.column.read(start, stop), self.categories
            )


class ColumnWriter:
    """Stores a column that arrives as Arrow arrays. A null is stored as zero, or as no text."""

    def __init__(self, path: Path, field: pa.Field, compress: bool = False) -> None:
        """With `compress`, integers and times are stored compressed."""
        self._path, self._field = path, field
        self._type, self._dtype = storage_of(field)
        self._categories = Categories.of(field.type)
        has_offsets = self._type in (pa.large_string(), pa.large_binary())
        compress = compress and self._dtype.kind in "iu" and not has_offsets
        self._values = Appender(path / "values", self._dtype, compress=compress)
        self._validity: Appender | None = None
        self._offsets: Appender | None = None
        self._rows = 0
        if has_offsets:
            self._offsets = Appender(path / "offsets", np.dtype("int64"))
            self._offsets.append(np.zeros(1, "int64"))

    @property
    def appenders(self) -> list[Appender]:
        return [each for each in (self._values, self._validity, self._offsets) if each]

    def append(self, array: pa.Array) -> None:
        if self._categories:
            self._categories = self._categories.including(array.dictionary)
        array = pack(array) if self._type == pa.large_binary() else recast(array, self._type)
        if array.null_count and self._validity is None:
            self._validity = Appender(self._path / "validity", np.dtype("bool"))
            for start, stop in spans(0, self._rows, 1 << 16):
                self._validity.append(np.ones(stop - start, "bool"))
        if self._validity:
            self._validity.append(to_numpy(array.is_valid()))
        self._rows += len(array)

        if self._offsets is None:
            values = to_numpy(array)
            if array.null_count:
                values = np.where(to_numpy(array.is_valid()), values, self._dtype.type(0))
            self._values.append(values)
        elif len(array):
            ends, text = bytes_of(array.fill_null("") if array.null_count else array)
            self._offsets.append(ends[1:] - ends[0] + self._values.rows)
            self._values.append(text[ends[0] : ends[-1]])

    def close(self) -> Column:
        validity, offsets = (part and part.close() for part in (self._validity, self._offsets))
        return Column(
            self._field.name,
            self._type,
            self._values.close(),
            validity,
            offsets,
            None if self._field.type == self._type else self._field.type,
            self._categories,
            self._field.nullable,
            self._field.metadata or {},
        )
