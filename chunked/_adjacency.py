"""A graph's edges in one direction, as packed CSR partitions with their weights."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

import numpy as np

from ._sources import read_all
from ._store import write_group
from ._zarr import ChunkedArray, save_array


@dataclass(frozen=True)
class Partition:
    """The edges of one block: a range of targets by a range of sources, in vertex numbers."""

    number: int
    edges: int
    rows: int  # targets that have an edge here
    nbytes: int
    target_start: int
    target_stop: int
    source_start: int
    source_stop: int


@dataclass(frozen=True)
class Adjacency:
    """Out-edges are stored as the in-edges of the reversed graph, so a row is always a target."""

    folder: Path
    partitions: tuple[Partition, ...]
    weights: str | None = None  # their dtype

    @classmethod
    def open(cls, folder: Path, weights: str | None) -> "Adjacency":
        index = read_all(ChunkedArray.open(folder / "partitions"))
        return cls(folder, tuple(Partition(*row) for row in index.tolist()), weights)

    @property
    def edges(self) -> int:
        return sum(partition.edges for partition in self.partitions)

    @property
    def weight_bytes(self) -> int:
        return np.dtype(self.weights).itemsize if self.weights else 0

    def unweighted(self) -> "Adjacency":
        return replace(self, weights=None)

    def packed_of(self, partition: Partition) -> ChunkedArray:
        shape = (partition.nbytes,)
        return ChunkedArray(self.folder / str(partition.number), shape, shape, np.dtype("uint8"))

    def weights_of(self, partition: Partition) -> ChunkedArray:
        path, shape = self.folder / "weights" / str(partition.number), (partition.edges,)
        return ChunkedArray(path, shape, shape, np.dtype(self.weights))

    def size(self, partition: Partition) -> int:
        """Its bytes in memory, where the weights follow the packed edges."""
        return partition.nbytes + partition.edges * self.weight_bytes

    def read(self, partition: Partition, out: np.ndarray) -> None:
        self.packed_of(partition).read(out[: partition.nbytes], 0)
        if self.weights:
            weights = out[partition.nbytes : self.size(partition)].view(self.weights)
            self.weights_of(partition).read(weights, 0)

    def write_packed(self, partition: Partition, packed: np.ndarray) -> None:
        _write_whole(self.packed_of(partition), packed)

    def write_weights(self, partition: Partition, weights: np.ndarray) -> None:
        _write_whole(self.weights_of(partition), weights)

    def finish(self, partitions: Sequence[Partition], **attributes: str) -> "Adjacency":
        """List the partitions that have been written."""
        names = [column.name for column in fields(Partition)]
        index = np.array([astuple(each) for each in partitions], np.int64).reshape(-1, len(names))
        save_array(self.folder / "partitions", index)
        if self.weights:
            write_group(self.folder / "weights")
        write_group(self.folder, {"columns": names, **attributes})
        return replace(self, partitions=tuple(partitions))


def _write_whole(array: ChunkedArray, values: np.ndarray) -> None:
    array.write(values, 0)
    array.write_metadata()
