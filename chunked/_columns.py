"""A table's column: its values, with validity where it has nulls and offsets where it is text."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ._append import Appender
from ._arrow import to_numpy
from ._errors import InputError
from ._sources import Source, spans
from ._types import declared_type, storage_of


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    values: Source
    validity: Source | None = None
    offsets: Source | None = None
    declared: pa.DataType | None = None  # the type that a table gives it, if not `type`

    @classmethod
    def of(cls, name: str, values: Source) -> "Column":
        if values.dtype.kind == "c":
            raise InputError(f"column {name!r} holds {values.dtype}. Only real numbers will do.")
        return cls(name, pa.from_numpy_dtype(values.dtype), values)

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

    def text_bytes(self, start: int, stop: int) -> int:
        if self.offsets is None:
            return 0
        first, last = (_slice(self.offsets, row, row + 1)[0] for row in (start, stop))
        return int(last - first)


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


class ColumnWriter:
    """Stores a column that arrives as Arrow arrays. A null is stored as zero, or as no text."""

    def __init__(self, path: Path, field: pa.Field) -> None:
        self._path, self._name = path, field.name
        self._type, self._dtype = storage_of(field)
        self._declared = declared_type(field.type)
        self._values = Appender(path / "values", self._dtype)
        self._validity: Appender | None = None
        self._offsets: Appender | None = None
        self._rows = 0
        if self._type == pa.large_string():
            self._offsets = Appender(path / "offsets", np.dtype("int64"))
            self._offsets.append(np.zeros(1, "int64"))

    @property
    def appenders(self) -> list[Appender]:
        return [each for each in (self._values, self._validity, self._offsets) if each]

    def append(self, array: pa.Array) -> None:
        array = array if array.type == self._type else array.cast(self._type)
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
            array = array.fill_null("")
            _, offsets, text = array.buffers()
            ends = np.frombuffer(offsets, "int64", len(array) + 1, 8 * array.offset)
            self._offsets.append(ends[1:] - ends[0] + self._values.rows)
            self._values.append(np.frombuffer(text, "uint8")[ends[0] : ends[-1]])

    def close(self) -> Column:
        validity, offsets = (part and part.close() for part in (self._validity, self._offsets))
        return Column(
            self._name, self._type, self._values.close(), validity, offsets, self._declared
        )
