"""Columns as the arrays of records, and sorted arrays as columns again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from ...chunked.arrays import Source
from ...chunked.columns import Column
from ...chunked.stores import column_groups
from ._records import SortKey, Text


@dataclass(frozen=True)
class RecordLayout:
    """Which of the records' arrays each column has: its values or text, and then any validity."""

    columns: tuple[Column, ...]
    ranked: tuple[int, ...] = ()  # keys that are ordered categories, whose ranks come first

    @property
    def arrays(self) -> tuple[Source | Text, ...]:
        ranks = (self.columns[column].ranks for column in self.ranked)
        arrays: list[Source | Text] = [each.values for each in ranks if each]
        for column in self.columns:
            arrays.append(Text(column.offsets, column.values) if column.offsets else column.values)
            if column.validity is not None:
                arrays.append(column.validity)
        return tuple(arrays)

    def first_of(self, column: int) -> int:
        return self._firsts[column]

    @cached_property
    def _firsts(self) -> list[int]:
        counts = (2 if each.validity else 1 for each in self.columns)
        return list(accumulate(counts, initial=len(self.ranked)))

    def keys(self, directions: Mapping[int, bool]) -> Iterator[SortKey]:
        """By the columns' places. Validity comes first, so that nulls go last either way."""
        for column, descending in directions.items():
            if self.columns[column].validity:
                yield SortKey(self.first_of(column) + 1, descending=True)
            if column in self.ranked:
                yield SortKey(self.ranked.index(column), descending)
            else:
                yield SortKey(self.first_of(column), descending)

    def paths(self, wanted: Sequence[int], store: Path) -> dict[int, Path]:
        paths, groups = {}, column_groups([self.columns[column].name for column in wanted])
        for column, group in zip(wanted, groups, strict=True):
            paths[first := self.first_of(column)] = store / group / "values"
            if self.columns[column].validity:
                paths[first + 1] = store / group / "validity"
        return paths

    def written(self, column: int, arrays: Mapping[int, Any]) -> Column:
        own, first = self.columns[column], self.first_of(column)
        own = replace(own, validity=own.validity and arrays[first + 1])
        if isinstance(values := arrays[first], Text):
            return replace(own, values=values.values, offsets=values.offsets)
        return replace(own, values=values)
