"""Passes over the edges, on a worker.

Where several workers share a graph, each runs the whole algorithm on its own partitions and its own
copy of the vectors, and they trade sums after each pass. So an algorithm reads as if it were alone.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from ....chunked.stores.graph import Partition
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ....clusters.resume import Checkpoints, SavedState
from ._checkpoint import Checkpoint
from ._exchange import VectorExchange
from ._kept import keep
from ._kernels import engine_kernels
from ._plan import EnginePlan
from ._unpacked import UnpackedEdges
from ._vectors import Vectors
from ._workload import GimvStep

Block = tuple[Partition, Array | Load]
_BYTE = np.dtype("uint8")


class Engine:
    def __init__(
        self, plan: EnginePlan, space: Workspace, checkpoints: Checkpoints, saved: SavedState | None
    ) -> None:
        self.plan, self.space, self.xp = plan, space, space.backend.xp
        self.vertices, self.edges = plan.workload.vertices, plan.workload.edges
        self.vectors = Vectors(plan, space)
        self.exchange = VectorExchange(plan, space, self.vectors)
        self.rank = self.exchange.rank
        self.checkpoint = Checkpoint(self.vectors, None if self.rank else checkpoints, saved)
        self._share, self.kernels = plan.shares[self.rank], engine_kernels(space.device)
        self.kept = keep(
            self.edges, self._share, self.rank, space
        )  # each one's bytes, on the device or pinned
        for vector in plan.workload.vectors:
            if vector.source:
                self.vectors.load(vector.name, vector.source)
        self._blocks: list[Block] = [
            (p, self.kept[p] if p in self.kept else self._load(p)) for p in self._share.partitions
        ]
        space.gauges.on_disk = sum(map(self.edges.size, self._share.within("disk")))
        self._resident_bytes = sum(map(self.edges.size, self._share.within("device")))
        self._bundled = self._blocks
        if not plan.window and set(self._share.tiers) == {"device"}:
            self._bundled = self.kernels.bundle(self._blocks, space.arrays["bundle"])

        slices, window = self.vectors.slices, plan.window or self.vertices

        def tile_of(block: Block) -> tuple[int, int]:
            partition = block[0]
            return partition.target_start // window, partition.source_start // window

        self._tiles: list[list[tuple[slice, list[Block]]]] = [[] for _ in slices]
        tiles = groupby(self._blocks, tile_of) if plan.window else [((0, 0), self._bundled)]
        for (row, column), blocks in tiles:
            self._tiles[row].append((slices[column], list(blocks)))

    @cached_property
    def unpacked(self) -> UnpackedEdges | None:
        """This worker's edges with plain sources, if there is room. Steps must then add floats."""
        if "sources" not in self.space.arrays:
            return None
        blocks = [(partition, self.kept[partition]) for partition in self._share.partitions]
        return UnpackedEdges(self.space.arrays["sources"], blocks, self.space.pipeline)

    def visit(
        self,
        work: Callable[[Partition, Array], object],
        wanted: Callable[[Partition], bool] | None = None,
    ) -> None:
        """`work(partition, its bytes on the device)` for this worker's, perhaps several at once.

        Unless only some are `wanted`, `work` may be given a bundle for a partition.
        """
        blocks = [block for block in self._blocks if wanted(block[0])] if wanted else self._bundled
        self.space.pipeline.apply(work, blocks)

    def multiply(self, step: GimvStep, values: str, sums: str) -> None:
        """One pass: GIM-V's `combine2` and `combine_all`, from one vector into another."""
        vectors, identity = self.vectors, step.identity
        for targets, tiles in zip(vectors.slices, self._tiles, strict=True):
            into = vectors.room(sums, targets)
            into.fill(identity)
            for sources, blocks in tiles:
                shown = vectors.show(values, sources)
                work = partial(
                    self.kernels.multiply, step, shown, sources.start, into, targets.start
                )
                if self.unpacked:
                    work = self.unpacked.adder(step, shown, into)
                for some in self.kernels.apart(blocks):
                    self.space.pipeline.apply(work, some)
            vectors.save(sums, targets)
        self.space.gauges.count("compute", self._resident_bytes)
        self.exchange.combine(sums, step.ufunc)

    def _load(self, partition: Partition) -> Load:
        return Load((self.edges.size(partition),), _BYTE, partial(self.edges.read, partition))
