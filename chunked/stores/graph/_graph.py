"""A graph: its vertices' ids, and its edges as packed CSR partitions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...arrays import (
    BATCH_BYTES,
    ChunkedArray,
    attributes_of,
    ceil_div,
    intact,
    write_group,
)
from ...columns import longest_text, restored
from ...display import (
    MOST_BLOCKS,
    SHOWN_ROWS,
    Preview,
    PreviewRows,
    Rectangle,
    Tiling,
    html_of,
    show_size,
)
from ...errors import InputError, StoreError
from ...fs import as_path, names_in
from .._agreement import require
from .._matrix import bands
from .._store import opening, write_root
from ._adjacency import Adjacency
from ._packing import ENCODING
from ._snapshots import Snapshot, Weights, choose, folder_of, numbers_in
from ._vertices import Vertices, open_list

Link = tuple[Path, Snapshot]  # a snapshot, and its folder


class Origin(NamedTuple):
    """What import read."""

    columns: Sequence[str]  # the edge list's, but for row labels
    ends: Sequence[str]  # its source and its target
    matrix_columns: Sequence[int] | None  # of a sparse matrix: the first id, and one past the last


@dataclass(frozen=True, repr=False)
class Graph:
    """One snapshot of a Graph store.

    `Graph.open(path, snapshot)` opens one. That reads only the lists of partitions, and needs no
    cluster. As a flow's input it stays that snapshot, whatever updates follow.

    Attributes
    ----------
    path : Path
        The store's folder.
    snapshot : int
        This snapshot's number. Import makes 0.
    snapshots : list of int
        The numbers of all the snapshots that the store holds.
    vertices, edges : int
        How many there are. An undirected edge counts once.
    undirected, weighted : bool
        Whether each edge runs both ways, and whether it has a weight.
    duplicates : {"merge", "keep"}
        Whether a repeated edge counts once, or each time.
    rows : int
        The number of rows that `batches` gives: one for each edge.
    schema : pyarrow.Schema
        Their columns: `source`, `target` and any `weight`.

    Examples
    --------
    >>> from outcore import chunked, flows
    >>> stored = flows.import_graph([(1, 2), (2, 3)], "web.zarr")
    >>> graph = chunked.Graph.open("web.zarr")
    >>> graph.vertices, graph.edges, graph.snapshot
    (3, 2, 0)
    """

    path: Path
    snapshot: int
    undirected: bool
    duplicates: str
    _origin: Origin
    _chain: tuple[Link, ...]  # the base, and each delta since
    _vertices: Vertices
    _in: Adjacency

    @classmethod
    def open(cls, path: str | os.PathLike[str], snapshot: int | None = None) -> "Graph":
        """By default, the newest snapshot."""
        path = as_path(path)
        with opening(path, "graph") as root:
            if root["encoding"] != ENCODING:
                raise StoreError(f"{path} uses the encoding {root['encoding']!r}. Upgrade outcore.")
            rules = root["undirected"], root["duplicates"], Origin(**root["origin"])
            labelled = root["labelled"]
            require(root["duplicates"] in ("keep", "merge"), "'duplicates' is not known")
        number = choose(path, snapshot)
        base = Snapshot.read(folder_of(path, number)).base
        folder = folder_of(path, base)
        parts = Vertices.open(folder, labelled), Adjacency.open(folder / "in")
        graph = cls(path, base, *rules, ((folder, Snapshot.read(folder)),), *parts)
        with intact(folder):
            require(graph._chain[0][1].counted, f"snapshot {number} rests on it, and it is no base")
            require(base <= number, f"snapshot {number} cannot rest on it")
            require(labelled == (folder / "labels").is_dir(), "the root's 'labelled' is wrong")
        check_counts(graph)
        for later in range(base + 1, number + 1):
            graph = with_delta(graph, folder_of(path, later))
        if has_deltas(graph):
            check_counts(graph)
        return graph

    def __repr__(self) -> str:
        return f"<Graph of {self.vertices:,} vertices and {self.edges:,} edges>"

    def _repr_html_(self) -> str:
        return html_of("Graph", self.path, self._preview(), {})

    def _preview(self) -> Preview:
        """Its first edges would cost all the ids, so the rows are the first vertices."""
        edges, count = self._in, min(SHOWN_ROWS, self.vertices)
        facts: dict[str, Any] = {"vertices": self.vertices, "edges": self.edges}
        facts |= {"undirected": self.undirected, "weighted": self.weighted}
        facts |= {"bytes of edges": show_size(sum(map(edges.size, edges.partitions)))}
        facts |= {"partitions": len(edges.partitions), "snapshot": self.snapshot}
        folder, snapshot = self._chain[-1]
        columns = {"vertex": self._vertices.ids_of(np.arange(count)).tolist()}
        if snapshot.counted is not None:
            for side in ("in", "out"):
                degrees = np.empty(count, np.int64)
                ChunkedArray.open(folder / f"{side}_degrees").read(degrees, 0)
                columns[f"{side}_degree"] = degrees.tolist()
        caption = "the busiest vertices"
        if has_deltas(self):
            caption += ", before the updates"
        rows = PreviewRows(list(columns), list(zip(*columns.values(), strict=True)), caption)

        step, parts = ceil_div(len(edges.partitions), MOST_BLOCKS // 4) or 1, edges.partitions
        blocks = [
            Rectangle(
                (0, 1), (parts[at].position, parts[at : at + step][-1].end), parts[at].layer > 0
            )
            for at in range(0, len(parts), step)
        ]
        caption = "partitions, by their edges"
        if step > 1:
            caption += f", {step:,} to a block"
        if not blocks:
            return Preview(facts, None, rows)
        return Preview(
            facts, Tiling(1, parts[-1].end, blocks, caption, 0.25, ("base", "deltas")), rows
        )

    @property
    def snapshots(self) -> list[int]:
        """The numbers of all that the store has now."""
        return numbers_in(self.path)

    @property
    def vertices(self) -> int:
        return self._vertices.count

    @property
    def edges(self) -> int:
        return self._chain[-1][1].edges

    @property
    def weighted(self) -> bool:
        return edge_weights(self) is not None

    @property
    def rows(self) -> int:
        return self.edges

    @property
    def schema(self) -> pa.Schema:
        fields = [(name, id_type_of(self)) for name in ("source", "target")]
        if self.weighted:
            fields.append(("weight", pa.float64()))
        return pa.schema(fields)

    def batches(self, nbytes: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        """Each edge once, by the user's ids. This holds the ids and one partition in memory."""
        ids = np.empty(self.vertices, np.int64)
        some = max(1, nbytes // 12)
        pieces = zip(
            bands(self._vertices.numbers, 4 * some),
            bands(self._vertices.ids, 8 * some),
            strict=True,
        )
        for numbers, values in pieces:
            ids[numbers] = values
        column = self._vertices.column
        labels = self._vertices.labels and column.read(0, self.vertices)
        row_bytes = 8 * len(self.schema) + 2 * (longest_text(labels) if column.offsets else 0)
        for ends, weights in self._in.decoded(max(1, nbytes // row_bytes)):
            sources, targets = ids[ends[:, 0]], ids[ends[:, 1]]
            keep = sources <= targets if self.undirected else slice(None)
            columns: list[Any] = [sources[keep], targets[keep]]
            if labels is not None:
                columns = [restored(labels.take(each), id_type_of(self), None) for each in columns]
            if weights is not None:
                columns.append(weights[keep].astype(np.float64))
            yield pa.record_batch(columns, schema=self.schema)

    @property
    def _removed(self) -> int:
        return sum(removal.shape[0] for removal in self._in.removals)


def check_counts(graph: Graph) -> None:
    """Check a snapshot's attributes against its arrays. In format 1, nothing else tells."""
    folder, snapshot = graph._chain[-1]
    stored, vertices = stored_edge_count(graph), graph._vertices
    with intact(folder):
        for _, each in graph._chain[1:]:
            require(each.base == graph._chain[0][1].base and not each.counted, "'base' is wrong")
        require(graph.snapshot == snapshot.base + len(graph._chain) - 1, "'base' is wrong")
        if not graph.undirected:
            fits = snapshot.edges == stored
        elif snapshot.counted:
            fits = 2 * snapshot.edges == stored + snapshot.counted.loops
        else:  # a delta does not count its loops
            fits = snapshot.edges <= stored <= 2 * snapshot.edges
        require(fits, f"{snapshot.edges:,} edges do not fit the {stored:,} that are stored")
        require(graph.weighted == bool(graph._in.weights), "'weights' does not fit its edges")
        dtypes = {(ids.dtype.name, numbers.dtype.name) for ids, numbers in vertices.lists}
        require(dtypes == {("int64", "uint32")}, "its lists of vertices have other types")
        lengths = [(ids.shape, numbers.shape) for ids, numbers in vertices.lists]
        lengths.append((vertices.lists[0][0].shape, vertices.places.shape))
        if vertices.labels:
            lengths.append(((vertices.labels.rows,), vertices.places.shape))
        require(all(a == b for a, b in lengths), "its lists of vertices differ in length")


def refuse_pruned(graph: Graph) -> None:
    """After a failed read: raise if the cause is that `compact --keep` removed the snapshot."""
    if graph.snapshots and graph.snapshot < graph.snapshots[0]:
        raise InputError(
            f"snapshot {graph.snapshot} of {graph.path} was removed by `compact --keep` while it "
            "was being read. Run this again."
        ) from None


def with_delta(graph: Graph, folder: Path) -> Graph:
    """The graph with its next delta, which need not be in the store yet."""
    delta, vertices = Snapshot.read(folder), graph._vertices
    if delta.vertices == "all":
        vertices = Vertices.open(folder, bool(vertices.labels))
    elif delta.vertices == "added":
        vertices = replace(vertices, lists=(*vertices.lists, open_list(folder)))
    edges = graph._in.removing(numbered(folder / "removed", delta.removed), delta.id)
    for layer in range(delta.inserted):
        edges = edges.inserting(Adjacency.open(folder / "inserted" / str(layer)), delta.id)
    chain = *graph._chain, (folder, delta)
    return replace(graph, snapshot=graph.snapshot + 1, _chain=chain, _vertices=vertices, _in=edges)


def delta_share(graph: Graph) -> float:
    """The edges inserted and removed and the vertices added, as a share of the base's edges."""
    changes = graph._in.only(base=False).edges + graph._removed + graph._vertices.added
    return changes / max(1, graph._in.only(base=True).edges)


def has_deltas(graph: Graph) -> bool:
    """Whether a graph has been updated since its base."""
    return len(graph._chain) > 1


def stored_edge_count(graph: Graph) -> int:
    """A graph's edges, with both directions of an undirected edge counted."""
    return graph._in.edges - graph._removed


def edge_weights(graph: Graph) -> Weights | None:
    """What the snapshot records of a graph's weights, or None if it has none."""
    return graph._chain[-1][1].weights


def graph_origin(graph: Graph) -> Origin:
    """The columns that a graph was imported from."""
    return graph._origin


def snapshot_chain(graph: Graph) -> tuple[Link, ...]:
    """A graph's base snapshot and each delta since, with their folders."""
    return graph._chain


def vertex_index(graph: Graph) -> Vertices:
    """The mapping between a graph's ids and its vertex numbers."""
    return graph._vertices


def id_type_of(graph: Graph) -> pa.DataType:
    """The type of the user's ids."""
    return graph._vertices.column.arrow_field.type


def in_edges(graph: Graph) -> Adjacency:
    """A graph's edges, partitioned by their targets."""
    return graph._in


def numbered(folder: Path, count: int) -> list[ChunkedArray]:
    return [ChunkedArray.open(folder / str(number)) for number in range(count)]


def removals_of(out_edges: Path) -> list[ChunkedArray]:
    """The positions that a delta's out-edges take from its base's."""
    with intact(out_edges):
        count = attributes_of(out_edges).get("removed", 0)
        members = sum(map(str.isdigit, names_in(out_edges / "removed")))
        require(count == members, f"'removed' does not fit its {members} members")
    return numbered(out_edges / "removed", count)


def finish_graph(path: Path, undirected: bool, duplicates: str, origin: Origin) -> None:
    """Make a store of the snapshot 0 that has been written under `path`."""
    write_group(path / "snapshots", {"newest": 0})
    layout = {"encoding": ENCODING, "labelled": (folder_of(path, 0) / "labels").is_dir()}
    rules = {"undirected": undirected, "duplicates": duplicates, "origin": origin._asdict()}
    write_root(path, "graph", **rules, **layout)
