"""Out-edges: the in-edges, turned round and sorted again. They are built on first need."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from ....chunked import Graph
from ....chunked._adjacency import Adjacency
from ....chunked._packing import unpack
from ....chunked._raw import staging_bytes
from ....chunked._zarr import ChunkedArray
from ..._job import Job
from ...sorting._records import Records
from ._partitioning import plan_partitions, write_partitions


def out_edges(job: Job, graph: Graph) -> Adjacency:
    if found := graph._out():
        return found
    edges = graph._in
    arrays = [_Reversed(edges, False), *[_Reversed(edges, True)] * graph.weighted]
    records = Records(tuple(arrays))
    plan = job.admit(partial(plan_partitions, records))
    job.remarks.append("These stages build the out-edges, once. The later ones depend on them.")
    built = Adjacency(job.folders.scratch / "out", (), edges.weights)
    partitions = write_partitions(job, records, plan, built, graph.vertices, merge=False)
    built = built.finish(partitions, snapshot=graph._snapshot)
    if graph.path != job.path:  # the graph is in scratch too
        return built
    try:
        return graph._keep_out(built)
    except OSError as error:
        job.notice(
            f"{job.name} cannot take its out-edges ({error.strerror or error}), so they will be "
            "built again next time."
        )
        return built


@dataclass(frozen=True)
class _Reversed:
    """The edges' keys with their ends swapped, or else their weights."""

    edges: Adjacency
    weights: bool
    grain = (1, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._starts[-1],)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.edges.weights if self.weights else "uint64")

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + staging_bytes(0) + (256 << 10)  # the system maps 64 KiB at a time

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        while len(out):
            index = bisect_right(self._starts, row) - 1
            partition, start = self.edges.partitions[index], row - self._starts[index]
            count, stored = min(len(out), partition.edges - start), self._arrays[index].mapped()
            if self.weights:
                out[:count] = stored[start : start + count]
            else:
                ends = unpack(stored, partition.edges, partition.rows, start, start + count)
                halves = out[:count].view(np.uint32)
                halves[1::2], halves[::2] = ends[:, 0], ends[:, 1]
            out, row = out[count:], row + count

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(partition.edges for partition in self.edges.partitions)]

    @cached_property
    def _arrays(self) -> list[ChunkedArray]:
        array_of = self.edges.weights_of if self.weights else self.edges.packed_of
        return list(map(array_of, self.edges.partitions))
