"""A graph's edges in one direction, as packed CSR partitions with their weights.

A graph that has been updated has further *layers* of partitions for the edges that were inserted,
and lists of the positions of those that were removed. In memory, those become a mask of bits that
follows each partition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from ...arrays import (
    CHECKSUMS,
    ChunkedArray,
    attributes_of,
    intact,
    read_all,
    save_array,
    spans,
    write_group,
)
from .._agreement import require
from ._packing import GROUP, Sections, group_count, sections, unpack

_STORED = 8  # of a partition's fields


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
    layer: int = 0  # the base, or a delta: rows recur from one to the next
    position: int = 0  # of its first edge, where each partition before it has whole groups
    masked: bool = False  # whether any of its edges may have been removed

    @property
    def end(self) -> int:
        return self.position + GROUP * group_count(self.edges)

    @property
    def mask_bytes(self) -> int:
        return group_count(self.edges) * GROUP // 8

    def sections(self, packed: np.ndarray) -> Sections:
        """Split the bytes that `Adjacency.read` gives into the encoding's sections."""
        return sections(packed, self.edges, self.rows, self.mask_bytes if self.masked else 0)


class Layer(NamedTuple):
    folder: Path
    weights: str | None  # their dtype on the disk
    since: int = 0  # the removals before this one are older than its edges
    change: str = ""  # an id of the change that made it


class Decoded(NamedTuple):
    ends: np.ndarray  # (source, target) rows
    weights: np.ndarray | None


@dataclass(frozen=True)
class Adjacency:
    """A graph's edges in one direction: its partitions, their layers, and any removals.

    Out-edges are stored as the in-edges of the reversed graph, so a row is always a target.
    """

    layers: tuple[Layer, ...]
    partitions: tuple[Partition, ...] = ()
    weights: str | None = None  # their dtype in memory
    removals: tuple[ChunkedArray, ...] = ()  # each has ascending positions, in one chunk
    removers: tuple[str, ...] = ()  # for each, an id of the change that it is part of

    @classmethod
    def new(cls, folder: Path, weights: str | None) -> "Adjacency":
        return cls((Layer(folder, weights),), (), weights)

    @classmethod
    def open(cls, folder: Path) -> "Adjacency":
        index = read_all(ChunkedArray.open(folder / "partitions"))
        with intact(folder):
            attributes = attributes_of(folder)
            weights = attributes["weights"]
            if CHECKSUMS not in attributes:
                require(index.dtype == np.int64, "its partitions are not integers")
                require(weights in (None, "float32", "float64"), f"its weights are {weights!r}")
                require(weights or not (folder / "weights").is_dir(), "it leaves out its weights")
            partitions = [Partition(*row) for row in index.tolist()]
        return cls.new(folder, weights).listing(partitions)

    @property
    def folder(self) -> Path:
        return self.layers[0].folder

    @property
    def edges(self) -> int:
        """The number of stored edges, including those that updates have removed."""
        return sum(partition.edges for partition in self.partitions)

    @property
    def weight_bytes(self) -> int:
        return np.dtype(self.weights).itemsize if self.weights else 0

    def unweighted(self) -> "Adjacency":
        return replace(self, weights=None)

    def listing(self, partitions: Sequence[Partition]) -> "Adjacency":
        """A copy with these partitions appended to its own."""
        listed = list(self.partitions)
        for partition in partitions:
            listed.append(replace(partition, position=listed[-1].end if listed else 0))
        return replace(self, partitions=tuple(listed))

    def inserting(self, delta: "Adjacency", change: str) -> "Adjacency":
        added = [replace(partition, layer=len(self.layers)) for partition in delta.partitions]
        weights = self.weights and max(self.weights, delta.weights or "")
        layers = *self.layers, delta.layers[0]._replace(since=len(self.removals), change=change)
        return replace(self.listing(added), layers=layers, weights=weights)

    def removing(self, removals: Sequence[ChunkedArray], change: str) -> "Adjacency":
        if not removals:
            return self
        partitions = tuple(p if p.masked else replace(p, masked=True) for p in self.partitions)
        removers = self.removers + (change,) * len(removals)
        removals = (*self.removals, *removals)
        return replace(self, partitions=partitions, removals=removals, removers=removers)

    def only(self, base: bool) -> "Adjacency":
        """A copy with only the base's partitions or, if not `base`, only the deltas'."""
        own = tuple(p for p in self.partitions if (p.layer == 0) == base)
        return replace(self, partitions=own, layers=self.layers[:1] if base else self.layers)

    def packed_of(self, partition: Partition) -> ChunkedArray:
        path, shape = self.layers[partition.layer].folder, (partition.nbytes,)
        return ChunkedArray(path / str(partition.number), shape, shape, np.dtype("uint8"))

    def weights_of(self, partition: Partition) -> ChunkedArray:
        (folder, dtype, *_), shape = self.layers[partition.layer], (partition.edges,)
        path = folder / "weights" / str(partition.number)
        return ChunkedArray(path, shape, shape, np.dtype(dtype))

    def size(self, partition: Partition) -> int:
        """Its bytes in memory: the packed edges, any weights, and any mask."""
        return self.mask_start(partition) + (partition.mask_bytes if partition.masked else 0)

    def mask_start(self, partition: Partition) -> int:
        return partition.nbytes + partition.edges * self.weight_bytes

    def read(self, partition: Partition, out: np.ndarray) -> None:
        """Read a partition's packed edges, weights and mask into `out`, which may omit the mask."""
        weights, mask = np.split(out, [partition.nbytes, self.mask_start(partition)])[1:]
        self.packed_of(partition).read(out[: partition.nbytes], 0)
        if self.weights:
            self.weights_of(partition).read(weights.view(self.weights), 0)
        if len(mask):
            self.read_mask(partition.position, mask, self.layers[partition.layer].since)

    def read_mask(self, position: int, out: np.ndarray, since: int = 0) -> None:
        """A bit for each edge from `position` on, set if the removals from `since` on have it."""
        out.fill(0)
        self.add_to_mask(position, out, since)

    def add_to_mask(self, position: int, out: np.ndarray, since: int) -> None:
        for removal in self.removals[since:]:
            if removal not in self._lasts:
                self._lasts[removal] = int(removal.mapped()[-1])
            if self._lasts[removal] < position:
                continue
            low, high = np.searchsorted(removal.mapped(), [position, position + 8 * len(out)])
            for start, stop in spans(int(low), int(high), max(4096, len(out) // 8)):
                removal.read(positions := np.empty(stop - start, np.int64), start)
                _set_bits(positions, position, out)

    def mapped(self, partition: Partition) -> tuple[np.ndarray, np.ndarray | None]:
        """Its packed edges and any weights. Each is checked once, however often it is mapped."""
        if partition not in self._arrays:
            self._arrays[partition] = self.packed_of(partition), self.weights_of(partition)
        packed, weights = self._arrays[partition]
        return packed.mapped(), weights.mapped() if self.weights else None

    def decode(self, partition: Partition, start: int, stop: int) -> Decoded:
        """Those of a partition's edges `start` to `stop` that have not been removed."""
        packed, weights = self.mapped(partition)
        ends = unpack(packed, partition.edges, partition.rows, start, stop)
        alive = ~self.removed(partition, start, stop) if partition.masked else slice(None)
        return Decoded(ends[alive], None if weights is None else weights[start:stop][alive])

    def removed(self, partition: Partition, start: int, stop: int) -> np.ndarray:
        mask = np.empty((stop - start + 7) // 8, np.uint8)
        self.read_mask(partition.position + start, mask, self.layers[partition.layer].since)
        return np.unpackbits(mask, count=stop - start, bitorder="little").view(bool)

    def decoded(self, step: int) -> Iterator[Decoded]:
        """All the edges that have not been removed, up to `step` at a time."""
        for partition in self.partitions:
            for span in spans(0, partition.edges, step):
                yield self.decode(partition, *span)

    def write_packed(self, partition: Partition, packed: np.ndarray) -> None:
        write_whole(self.packed_of(partition), packed)

    def write_weights(self, partition: Partition, weights: np.ndarray) -> None:
        write_whole(self.weights_of(partition), weights)

    def finish(self, partitions: Sequence[Partition], **attributes: Any) -> "Adjacency":
        """Write the index of the partitions that have been written."""
        names = [column.name for column in fields(Partition)[:_STORED]]
        index = np.array([astuple(each)[:_STORED] for each in partitions], np.int64)
        save_array(self.folder / "partitions", index.reshape(-1, _STORED))
        if self.weights:
            write_group(self.folder / "weights")
        write_group(self.folder, {"columns": names, "weights": self.weights, **attributes})
        return self.listing(partitions)

    @cached_property
    def _lasts(self) -> dict[ChunkedArray, int]:
        """The last position of each removal that has been opened."""
        return {}

    @cached_property
    def _arrays(self) -> dict[Partition, tuple[ChunkedArray, ChunkedArray]]:
        return {}


def write_whole(array: ChunkedArray, values: np.ndarray) -> None:
    array.write(values, 0)
    array.write_metadata()


@numba.njit(nogil=True, cache=True)
def _set_bits(positions: np.ndarray, first: int, mask: np.ndarray) -> None:
    for position in positions:
        mask[(position - first) >> 3] |= 1 << (position - first & 7)
