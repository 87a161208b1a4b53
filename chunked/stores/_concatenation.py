"""Tables with the same columns as one table, with no copy on the disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from ..arrays import Joined, Ones, View
from ..columns import Column
from ._table import Table, table_columns


def join_tables(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    columns = zip(*(table_columns(table) for table in tables), strict=True)
    return replace(tables[0], _columns=tuple(map(_joined, columns)), path=None)


def _joined(parts: Sequence[Column]) -> Column:
    column = replace(parts[0], values=Joined(tuple(part.values for part in parts)))
    if any(part.validity for part in parts):
        validity = Joined(tuple(part.validity or _AllValid((part.rows,)) for part in parts))
        column = replace(column, validity=validity)
    for part in parts[1:]:
        if column.categories:
            column = replace(column, categories=column.categories.joined(part.categories))
    if column.offsets:
        starts = accumulate(part.values.shape[0] for part in parts)
        later = [_Ends(p.offsets, n) for p, n in zip(parts[1:], starts, strict=False) if p.offsets]
        column = replace(column, offsets=Joined((column.offsets, *later)))
    return column


@dataclass(frozen=True)
class _AllValid(Ones):
    """The validity of a part that has no nulls."""

    dtype = np.dtype("bool")


@dataclass(frozen=True)
class _Ends(View):
    """A part's text offsets without the first, shifted by the bytes of text `before` it."""

    before: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.source.shape[0] - 1,)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, row + 1)
        out += self.before
