"""An edge list as sources of integer ids and weights."""

from dataclasses import dataclass

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Source, ceil_div
from ....chunked.columns import Column
from ....chunked.stores.graph import label_at, plain_id
from ._codes import CodedEdges

INT64 = np.dtype("int64")


@dataclass(frozen=True)
class Edges:
    """As a source, this is every id in turn: source, target, and so on, and then `declared`."""

    name: str
    table: Source
    columns: tuple[int, int]
    dtype: np.dtype  # int64, or 32 bits where those hold every id
    declared: Source | None = None  # ids that are vertices even if they have no edge
    weights: Column | None = None
    labels: Column | None = None  # ids that are not int64, in order; those here are places in it
    named: tuple[str, ...] = ()  # the two columns,
    among: tuple[str, ...] = ()  # and all that the input has
    held: int = 0  # the memory that reading `table` keeps for as long as it lasts
    coded: CodedEdges | None = None  # what is behind `table` and `declared`, if they are all of it

    @property
    def count(self) -> int:
        return self.table.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (2 * self.count + (self.declared.shape[0] if self.declared else 0),)

    @property
    def grain(self) -> tuple[int, int]:
        return 2 * self.table.grain[0], 1

    def overhead(self, nbytes: int) -> int:
        sources = (self.table, self.declared) if self.declared else (self.table,)
        return nbytes + max(source.overhead(nbytes) for source in sources)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, rest = np.split(out, [max(0, 2 * self.count - row)])
        if self.declared and len(rest):
            self.declared.read(rest, row + len(out) - 2 * self.count)
        if len(out) and row % 2 == len(out) % 2 == 0:
            self.read_pairs(out.reshape(-1, 2), row // 2)
        elif len(out):
            pairs = np.empty((ceil_div(row + len(out), 2) - row // 2, 2), self.dtype)
            self.read_pairs(pairs, row // 2)
            out[:] = pairs.reshape(-1)[row % 2 :][: len(out)]

    def read_pairs(self, out: np.ndarray, row: int) -> None:
        source, target = self.columns
        if target == source + 1:
            self.table.read(out, row, source)
        else:
            self.table.read(out[:, :1], row, source)
            self.table.read(out[:, 1:], row, target)

    def ends(self, row: int) -> tuple[int | str, int | str]:
        """One edge, by the user's ids."""
        self.read_pairs(pair := np.empty((1, 2), INT64), row)
        source, target = map(self.as_given, pair[0].tolist())
        return source, target

    def as_given(self, id: int) -> int | str:
        return plain_id(label_at(self.labels, id)) if self.labels else id


@dataclass(frozen=True)
class CheckedIds:
    """Ids that are floats, as they are in a matrix that has weights too."""

    source: Source
    name: str
    dtype = INT64

    @classmethod
    def of(cls, source: Source, name: str) -> Source:
        return cls(source, name) if source.dtype.kind == "f" else source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain

    def overhead(self, nbytes: int) -> int:
        return 3 * nbytes + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(values := np.empty(out.shape, self.source.dtype), row, column)
        exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        good = (np.abs(values) < exact) & (values == np.rint(values))
        if not good.all():
            raise InputError(
                f"{self.name} has the id {values[~good][0]}, and ids in {values.dtype} must be "
                f"whole numbers below {exact:,.0f}."
            )
        out[...] = values
