"""A sparse matrix or a graph in a file that declares its size, as a table of its entries."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..arrays import CsrArray, KeptRows, Source, Transposed, as_2d, spans
from ..errors import InputError
from ..stores import Matrix, Network, matrix_source
from ..stores.graph import check_vertex_count
from ._stream import Stream

T = TypeVar("T")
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

    @property
    def shape(self) -> tuple[int, int]:
        vertices = len(self.network.vertices)
        return self.network.shape or (vertices, vertices)

    @property
    def value_dtype(self) -> np.dtype:
        """Of its matrix."""
        return np.dtype("float32" if self.schema.types[-1] == pa.float32() else "float64")

    @property
    @abstractmethod
    def most_entries(self) -> int:
        """A bound on those that `triples` gives."""

    def triples(self, nbytes: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Its matrix's rows, columns and values, numbered from 0 and with any mirrored half."""
        first = int(self.network.vertices[0])
        for rows, columns, *given in self._arrays(nbytes):
            rows, columns = rows - first, columns - first
            values = given[0] if given else np.ones(len(rows))
            yield rows, columns, values
            if self.network.undirected:
                beside = rows != columns
                yield columns[beside], rows[beside], values[beside]

    def _first_outside(self, rows: np.ndarray, columns: np.ndarray) -> tuple[int, str] | None:
        """The place of the first entry that the declared size has no room for, and the cause."""
        vertices = self.network.vertices
        assert isinstance(vertices, range)
        height, width = self.shape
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


@dataclass(frozen=True, kw_only=True)
class SparseEntries(Entries):
    """Those of a matrix in compressed rows, or of its transpose."""

    array: CsrArray
    turned: bool

    @classmethod
    def of(cls, source: Source) -> "SparseEntries":
        array = source.source if isinstance(source, Transposed) else source
        assert isinstance(array, CsrArray)
        height, width = source.shape
        described = declared(array.name, (height, width), 0, array.dtype.name, False, True)
        turned = array is not source
        return cls(paths=(), rows=array.entries, array=array, turned=turned, **described)

    @property
    def most_entries(self) -> int:
        return self.array.entries

    @property
    def overhead(self) -> int:
        return self.array.arrays_overhead(1 << 16)

    def _arrays(self, nbytes: int) -> Iterator[Sequence[np.ndarray]]:
        array, step = self.array, max(1, nbytes // 24)
        for top, bottom in spans(0, array.shape[0], step):
            offsets = array.read_offsets(top, bottom)
            for first, last in array.stretches(offsets, step):
                indices, values = (np.empty(last - first, kind) for kind in ("int32", array.dtype))
                array.read_entries(first, indices, values)
                ends = top + rows_of_entries(offsets, first, last), indices.astype("int64")
                yield *(ends[::-1] if self.turned else ends), values


def rows_of_entries(offsets: np.ndarray, first: int, last: int) -> np.ndarray:
    """The row of each entry from `first` up to `last`."""
    top, bottom = np.searchsorted(offsets, [first, last - 1], "right") - 1
    counts = np.diff(np.clip(offsets[top : bottom + 2], first, last))
    return np.repeat(np.arange(top, bottom + 1), counts)


@dataclass(frozen=True)
class Dense:
    """Entries as a 2-D source, until a flow has put them in order. Every read is a pass."""

    entries: Entries
    batch_bytes: int = 1 << 16
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape

    @property
    def dtype(self) -> np.dtype:
        return self.entries.value_dtype

    def overhead(self, nbytes: int) -> int:
        return 8 * self.batch_bytes + self.entries.overhead

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out = as_2d(out)
        out.fill(0)
        for rows, columns, values in self.entries.triples(self.batch_bytes):
            rows, columns = rows - row, columns - column
            own = (rows >= 0) & (rows < len(out)) & (columns >= 0) & (columns < out.shape[1])
            np.add.at(out, (rows[own], columns[own]), values[own])


def is_sparse(source: Source) -> bool:
    while isinstance(source, KeptRows | Transposed):
        source = source.source
    return isinstance(source, CsrArray | Dense)


def as_edges(name: str, data: T) -> T | Entries:
    """A sparse matrix as its entries, which are a graph's edges. Anything else stays as it is."""
    if not isinstance(data, Matrix) or not is_sparse(source := matrix_source(data)):
        return data
    if isinstance(source, KeptRows):
        raise InputError(f"--where would number the rows of {name} anew, and not its columns.")
    return SparseEntries.of(source)
