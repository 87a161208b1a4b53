"""A sparse matrix or a graph in a file that declares its size, as a table of its entries."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import as_2d
from ..columns import to_numpy
from ..errors import InputError
from ..stores import Network
from ..stores.graph import check_vertex_count
from ._stream import Stream

_NAMES = "source", "target", "weight"


@dataclass(frozen=True, kw_only=True)
class Entries(Stream):
    """A stream of a sparse matrix's entries. Entry (i, j) is the edge from i to j.

    Rows and columns are numbered as in the file.
    """

    network: Network

    @abstractmethod
    def _arrays(self, nbytes: int) -> Iterator[Sequence[np.ndarray]]:
        """Rows, columns and any values, a batch at a time."""

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        for arrays in self._arrays(nbytes):
            columns = dict(zip(_NAMES, arrays, strict=False))
            wanted = [pa.array(columns[field.name], field.type) for field in self.schema]
            yield pa.record_batch(wanted, self.schema.names)

    def _first_outside(self, rows: np.ndarray, columns: np.ndarray) -> tuple[int, str] | None:
        """The place of the first entry that the declared size has no room for, and the cause."""
        vertices = self.network.vertices
        assert isinstance(vertices, range)
        height, width = self.network.shape or (len(vertices), len(vertices))
        low = vertices.start
        outside = (rows < low) | (rows >= low + height) | (columns < low) | (columns >= low + width)
        if not outside.any():
            return None
        place = int(outside.argmax())
        return place, (
            f"the entry ({rows[place]}, {columns[place]}) is outside the declared {height:,} x "
            f"{width:,}, numbered from {low}."
        )


def declared(
    name: object, size: tuple[int, int], first: int, values: Any, undirected: bool, matrix: bool
) -> dict[str, Any]:
    """The `schema` and `network` of so many rows and columns, with `values` of a dtype or None."""
    check_vertex_count(str(name), max(size))
    kinds = [pa.int64(), pa.int64(), *([pa.from_numpy_dtype(values)] if values else [])]
    vertices = range(first, first + max(size))
    weight = "weight" if values else None
    network = Network(undirected, vertices, weight, shape=size if matrix else None)
    return {
        "schema": network.attach(pa.schema(zip(_NAMES, kinds, strict=False))),
        "network": network,
    }


def check_count(name: object, declared: int, found: int, what: str) -> None:
    if found != declared:
        count = "more" if found > declared else f"{found:,}"
        raise InputError(
            f"{name} declares {declared:,} {what}, and has {count}. Copy it again from its source, "
            "or mend its header."
        )


@dataclass(frozen=True)
class Dense:
    """Entries as a 2-D source, with zeros between them. Every read is a pass over them all."""

    entries: Any  # a stream or a table
    network: Network
    batch_bytes: int = 1 << 16
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.network.shape or ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float32" if self.entries.schema.types[-1] == pa.float32() else "float64")

    def overhead(self, nbytes: int) -> int:
        return 8 * self.batch_bytes

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out, first = as_2d(out), int(self.network.vertices[0])
        out.fill(0)
        for batch in self.entries.batches(self.batch_bytes):
            sources, targets, *values = map(to_numpy, batch.columns)
            sides = [(sources, targets, True)]
            if self.network.undirected:
                sides.append((targets, sources, sources != targets))
            for rows, columns, wanted in sides:
                rows, columns = rows - first - row, columns - first - column
                own = (rows >= 0) & (rows < len(out)) & (columns >= 0) & (columns < out.shape[1])
                own &= wanted
                np.add.at(out, (rows[own], columns[own]), values[0][own] if values else 1)
