"""A graph: its vertices' ids, and its edges as packed CSR partitions."""

import json
import os
import shutil
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ._adjacency import Adjacency
from ._arrow import computed, longest_text, places_in, to_numpy
from ._columns import Column
from ._errors import InputError, StoreError
from ._files import draft_of, remove, sync, sync_all
from ._matrix import bands
from ._packing import ENCODING, unpack
from ._sources import spans
from ._store import opening, write_root
from ._table import Table
from ._zarr import ChunkedArray

MAX_VERTICES = (1 << 32) - 1
_ID_PIECE = 1 << 14  # ids that are searched at a time


@dataclass(frozen=True)
class Weights:
    column: str
    dtype: str
    typical: float  # the geometric mean of those above 0, or 0
    heaviest: float
    lightest: tuple[int | str, int | str, float] | None  # an edge: source, target and weight


@dataclass(frozen=True)
class Graph:
    """A Graph store. Opening it reads the list of partitions and nothing more."""

    path: Path
    edges: int
    undirected: bool
    duplicates: str
    _snapshot: str
    _loops: int
    _widest: tuple[int, int]  # no vertex has more edges in, and out
    _weights: Weights | None
    _ids: ChunkedArray  # ascending
    _numbers: ChunkedArray  # the vertex number of each id; the busiest vertex is 0
    _in: Adjacency
    _labels: Table | None  # where the user's ids are text: they, in order, and `_ids` is 0, 1, 2

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Graph":
        path = Path(path).absolute()
        with opening(path, "graph") as root:
            if root["encoding"] != ENCODING:
                raise StoreError(f"{path} uses the encoding {root['encoding']!r}. Upgrade outcore.")
            ids, numbers = (ChunkedArray.open(path / name) for name in ("ids", "numbers"))
            weights = root["weights"] and Weights(**root["weights"])
            edges = Adjacency.open(path / "in", weights and weights.dtype)
            facts = root["edges"], root["undirected"], root["duplicates"], root["snapshot"]
            facts += root["loops"], (root["widest"][0], root["widest"][1])
            labels = Table.open(path / "labels") if root["labelled"] else None
            return cls(path, *facts, weights, ids, numbers, edges, labels)

    @property
    def vertices(self) -> int:
        return self._ids.shape[0]

    @property
    def weighted(self) -> bool:
        return self._weights is not None

    @property
    def stored_edges(self) -> int:
        """`edges`, with both directions of an undirected edge counted."""
        return self._in.edges

    @property
    def rows(self) -> int:
        return self.edges

    @property
    def schema(self) -> pa.Schema:
        ends = [(name, self._vertex.type) for name in ("source", "target")]
        return pa.schema(ends + [("weight", pa.float64())] * self.weighted)

    def batches(self, nbytes: int) -> Iterator[pa.RecordBatch]:
        """Each edge once, by the user's ids. This holds the ids and one partition in memory."""
        ids = np.empty(self.vertices, np.int64)
        some = max(1, nbytes // 12)
        pieces = zip(bands(self._numbers, 4 * some), bands(self._ids, 8 * some), strict=True)
        for numbers, values in pieces:
            ids[numbers] = values
        labels = self._labels and self._vertex.read(0, self.vertices)
        step = max(
            1, nbytes // (8 * len(self.schema) + 2 * (longest_text(labels) if labels else 0))
        )
        for partition in self._in.partitions:
            packed = np.empty(self._in.size(partition), np.uint8)
            self._in.read(partition, packed)
            for start, stop in spans(0, partition.edges, step):
                ends = unpack(packed, partition.edges, partition.rows, start, stop)
                sources, targets = ids[ends[:, 0]], ids[ends[:, 1]]
                keep = sources <= targets if self.undirected else slice(None)
                ends = [sources[keep], targets[keep]]
                columns: list[Any] = (
                    ends if labels is None else [labels.take(each) for each in ends]
                )
                if self._in.weights:
                    weights = packed[partition.nbytes :].view(self._in.weights)
                    columns.append(weights[start:stop][keep].astype(np.float64))
                yield pa.record_batch(columns, schema=self.schema)

    @property
    def _vertex(self) -> Column:
        """The user's ids, in ascending order."""
        return self._labels._columns[0] if self._labels else Column.of("vertex", self._ids)

    def _by_number(self, name: str) -> ChunkedArray:
        """`in_degrees`, `out_degrees` or `out_weights`."""
        return ChunkedArray.open(self.path / name)

    def _numbers_of(self, ids: pa.Array) -> np.ndarray:
        """Each id's vertex number, or -1. Only the stretches that could hold one are read."""
        vertex, order = self._vertex, computed("sort_indices", ids)
        ids, order, found = ids.take(order), to_numpy(order), np.full(len(ids), -1, np.int64)
        starts, done = range(0, self.vertices, _ID_PIECE), 0
        while done < len(ids):
            wanted = ids[done].as_py()
            piece = bisect_right(starts, wanted, 1, key=lambda n: vertex.read(n, n + 1)[0].as_py())
            start = starts[piece - 1]
            known = vertex.read(start, min(start + _ID_PIECE, self.vertices))
            stop = bisect_right(ids, known[-1].as_py(), done + 1, key=lambda id: id.as_py())
            places, numbers = places_in(ids[done:stop], known), np.empty(len(known), np.int64)
            self._numbers.read(numbers, start)
            found[order[done:stop]], done = np.where(places < 0, -1, numbers[places]), stop
        return found

    def _out(self) -> Adjacency | None:
        """The out-edges, if they have been built."""
        if self.undirected:
            return self._in
        try:
            attributes = json.loads((self.path / "out" / "zarr.json").read_bytes())["attributes"]
        except (FileNotFoundError, ValueError):
            return None
        if attributes["snapshot"] != self._snapshot:  # the store was replaced as they were built
            return None
        return Adjacency.open(self.path / "out", self._in.weights)

    def _keep_out(self, built: Adjacency) -> Adjacency:
        """Move new out-edges into the store. After an `OSError` they are still where they were."""
        place, draft = self.path / "out", draft_of(self.path / "out")
        try:
            try:
                shutil.copytree(built.folder, draft, copy_function=os.link)
            except OSError:  # scratch is on another file system
                remove(draft)
                shutil.copytree(built.folder, draft)
            sync_all(draft)
            if place.exists() and self._out() is None:  # an earlier graph's
                remove(place)
            try:
                os.rename(draft, place)
            except OSError:
                if self._out() is None:  # or else another job has been quicker
                    raise
            sync(self.path)
        finally:
            remove(draft)
        return self._out() or built


def check_vertex_count(name: str, vertices: int) -> None:
    if vertices > MAX_VERTICES:
        raise InputError(f"{name} has more than {MAX_VERTICES:,} vertices, the limit.")


def finish_graph(
    path: Path,
    stored: int,
    counts: tuple[int, int, int],
    undirected: bool,
    duplicates: str,
    weights: Weights | None,
) -> None:
    """Make a store of the vertex arrays and in-edges that have been written under `path`.

    `counts` are the loops, and the most edges into and out of one vertex.
    """
    loops, *widest = counts
    edges = (stored + loops) // 2 if undirected else stored
    rules = {"undirected": undirected, "duplicates": duplicates, "loops": loops, "widest": widest}
    layout = {"encoding": ENCODING, "labelled": (path / "labels").is_dir()}
    write_root(path, "graph", edges=edges, **rules, **layout, weights=weights and asdict(weights))
