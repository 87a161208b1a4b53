"""A graph: its vertices' ids, and its in-edges as packed CSR partitions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from ._errors import StoreError
from ._matrix import bands
from ._packing import ENCODING, GROUP, unpack
from ._sources import read_all, spans
from ._store import opening, write_group, write_root
from ._table import Table
from ._zarr import ChunkedArray, save_array

MAX_VERTICES = (1 << 32) - 1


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

    def array(self, graph: Path) -> ChunkedArray:
        shape = (self.nbytes,)
        return ChunkedArray(graph / "in" / str(self.number), shape, shape, np.dtype("uint8"))


@dataclass(frozen=True)
class Graph:
    """A Graph store. Opening it reads the list of partitions and nothing more."""

    path: Path
    edges: int
    undirected: bool
    duplicates: str
    _ids: ChunkedArray  # ascending
    _numbers: ChunkedArray  # the vertex number of each id; the busiest vertex is 0
    _out_degrees: ChunkedArray  # by vertex number
    _partitions: tuple[Partition, ...]
    _labels: Table | None  # where the user's ids are text: they, in order, and `_ids` is 0, 1, 2

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Graph":
        path = Path(path).absolute()
        with opening(path, "graph") as root:
            if root["encoding"] != ENCODING:
                raise StoreError(f"{path} uses the encoding {root['encoding']!r}. Upgrade outcore.")
            ids, numbers, degrees, index = (
                ChunkedArray.open(path / name)
                for name in ("ids", "numbers", "out_degrees", "in/partitions")
            )
            partitions = tuple(Partition(*row) for row in read_all(index).tolist())
            facts = root["edges"], root["undirected"], root["duplicates"]
            labels = Table.open(path / "labels") if root["labelled"] else None
            return cls(path, *facts, ids, numbers, degrees, partitions, labels)

    @property
    def vertices(self) -> int:
        return self._ids.shape[0]

    @property
    def stored_edges(self) -> int:
        """`edges`, with both directions of an undirected edge counted."""
        return sum(partition.edges for partition in self._partitions)

    @property
    def rows(self) -> int:
        return self.edges

    @property
    def schema(self) -> pa.Schema:
        kind = pa.large_string() if self._labels else pa.int64()
        return pa.schema([("source", kind), ("target", kind)])

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        """Each edge once, by the user's ids. This holds the ids and one partition in memory."""
        ids = np.empty(self.vertices, np.int64)
        step = max(GROUP, nbytes // 16 // GROUP * GROUP)
        pieces = zip(bands(self._numbers, 4 * step), bands(self._ids, 8 * step), strict=True)
        for numbers, values in pieces:
            ids[numbers] = values
        labels = self._labels and self._labels._columns[0].read(0, self.vertices)
        for partition in self._partitions:
            packed = read_all(partition.array(self.path))
            for start, stop in spans(0, partition.edges, step):
                ends = unpack(packed, partition.edges, partition.rows, start, stop)
                sources, targets = ids[ends[:, 0]], ids[ends[:, 1]]
                keep = sources <= targets if self.undirected else slice(None)
                ends = [sources[keep], targets[keep]]
                ends = ends if labels is None else [labels.take(each) for each in ends]
                yield pa.record_batch(ends, schema=self.schema)


def finish_graph(
    path: Path, partitions: Sequence[Partition], edges: int, undirected: bool, duplicates: str
) -> None:
    """Make a store of the vertex arrays and partitions that have been written under `path`."""
    names = [column.name for column in fields(Partition)]
    index = np.array([astuple(each) for each in partitions], np.int64).reshape(-1, len(names))
    save_array(path / "in" / "partitions", index)
    write_group(path / "in", {"columns": names})
    rules = {"undirected": undirected, "duplicates": duplicates}
    labelled = (path / "labels").is_dir()
    write_root(path, "graph", edges=edges, **rules, encoding=ENCODING, labelled=labelled)
