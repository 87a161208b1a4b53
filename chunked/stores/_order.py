"""A sorted table's order, and searching by it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import total_ordering
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import Column
from ..errors import InputError

FIRST_KEYS = "first-keys"  # a name that no column's group can have
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@dataclass(frozen=True)
class Order:
    """The keys that a table is sorted by, and the spacing of its index."""

    keys: tuple[tuple[str, bool], ...]  # each column, and whether it descends
    step: int  # rows between those in `FIRST_KEYS`

    @classmethod
    def parse(cls, description: dict[str, Any] | None) -> "Order | None":
        if description is None:
            return None
        keys = tuple((key["column"], key["descending"]) for key in description["keys"])
        return cls(keys, description["step"])

    def describe(self) -> dict[str, Any]:
        keys = [{"column": name, "descending": down} for name, down in self.keys]
        return {"keys": keys, "step": self.step}

    def search(
        self,
        columns: Sequence[Column],
        firsts: Sequence[Column],
        wanted: Sequence[Any],
        right: bool,
    ) -> list[int]:
        """Each key's place. A key is a value of the first column, or a tuple for the first few."""
        if not wanted:
            return []
        tuples = [key if isinstance(key, tuple) else (key,) for key in wanted]
        width = len(tuples[0])
        if not 0 < width <= len(columns) or any(len(key) != width for key in tuples):
            raise InputError(f"a key here is one value, or a tuple of up to {len(columns)}.")
        columns = columns[:width]
        search = bisect_right if right else bisect_left
        ranks = [
            self._rank([_stored(*pair) for pair in zip(key, columns, strict=True)])
            for key in tuples
        ]

        chunks, first_of = range(firsts[0].rows), self._rows(firsts[:width], 0, firsts[0].rows)
        homes = [search(chunks, rank, key=first_of) - 1 for rank in ranks]
        places, loaded = [0] * len(ranks), None
        for index in sorted(
            (n for n, home in enumerate(homes) if home >= 0), key=homes.__getitem__
        ):
            start = homes[index] * self.step
            stop = min(start + self.step, columns[0].rows)
            if loaded is None or loaded[0] != start:
                loaded = start, self._rows(columns, start, stop)
            places[index] = start + search(range(stop - start), ranks[index], key=loaded[1])
        return places

    def _rows(self, columns: Sequence[Column], start: int, stop: int) -> Callable[[int], list[Any]]:
        arrays = [_plain(column.read(start, stop)) for column in columns]
        return lambda row: self._rank([array[row].as_py() for array in arrays])

    def _rank(self, values: Sequence[Any]) -> list[Any]:
        """Something that compares as these keys sort: values, then NaN, then null."""
        ranks = []
        for value, (_, descending) in zip(values, self.keys, strict=False):
            if value is None:
                ranks.append((2,))
            elif value != value:
                ranks.append((1,))
            else:
                ranks.append((0, _Descending(value) if descending else value))
        return ranks


@total_ordering
@dataclass(frozen=True)
class _Descending:
    """A value that compares in reverse."""

    value: Any

    def __lt__(self, other: "_Descending") -> bool:
        return other.value < self.value


def _plain(array: pa.Array) -> pa.Array:
    if pa.types.is_temporal(array.type):
        return array.view(pa.type_for_alias(f"int{array.type.bit_width}"))
    return array.cast(pa.float32()) if array.type == pa.float16() else array


def _stored(value: Any, column: Column) -> Any:
    """Convert a user's key to the form that `_plain` gives the column's values."""
    if value is None or (str(value) in ("NaT", "<NA>") and not isinstance(value, str)):
        return None
    if pa.types.is_temporal(column.type):
        given = _as_time(value)
        if given is not None and _clock(given.type)[0] == _clock(column.type)[0]:
            # It may lie between two of the column's ticks.
            return Fraction(
                _plain(given)[0].as_py() * _clock(given.type)[1], _clock(column.type)[1]
            )
    elif isinstance(value, str if column.offsets else Real | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    kind = "text" if column.offsets else column.type
    raise InputError(f"{value!r} is not a value for the key {column.name!r}, which holds {kind}.")


def _as_time(value: Any) -> pa.Array | None:
    value = value.to_numpy() if hasattr(value, "to_numpy") else value  # with pandas' nanoseconds
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in "YMWDhm":
        value = value.astype("datetime64[s]")
    zones = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    for kind in zones if isinstance(value, str) else [None]:
        with suppress(pa.ArrowException, TypeError, OverflowError):
            given = pa.array(np.array([value]) if isinstance(value, np.generic) else [value])
            given = given.cast(kind or given.type)
            return given if pa.types.is_temporal(given.type) else None
    return None


def _clock(kind: pa.DataType) -> tuple[str, int]:
    """What a type measures, and the nanoseconds in its unit."""
    if pa.types.is_date(kind):
        return "timestamp", 86_400 * 10**9 if kind == pa.date32() else 10**6
    return str(kind).partition("[")[0].rstrip("2346"), _NANOSECONDS.get(
        getattr(kind, "unit", ""), 1
    )
