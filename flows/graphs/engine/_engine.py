"""Passes over the edges, on a worker.

Where several workers share a graph, each runs the whole algorithm on its own partitions and its own
copy of the vectors, and they trade sums after each pass. So an algorithm reads as if it were alone.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

import numpy as np

from ....chunked._adjacency import Partition
from ....clusters._backend import Array
from ....clusters._budget import aligned
from ....clusters._pipeline import Load
from ....clusters._workspace import Workspace
from ._needs import Step
from ._plan import EnginePlan
from ._vectors import Vectors

Block = tuple[Partition, Array | Load]


class Engine:
    def __init__(self, plan: EnginePlan, space: Workspace) -> None:
        self.plan, self.space, self.xp = plan, space, space.backend.xp
        self.vertices, self.edges = plan.needs.vertices, plan.needs.edges
        self.vectors = Vectors(plan, space)
        self._peers = space.peers if len(plan.shares) > 1 else None
        self.rank = self._peers.rank if self._peers else 0
        self._share, kernels = plan.shares[self.rank], space.kernels(__package__)
        self._multiply = kernels.multiply
        self.kept = self._keep()  # by partition number: its bytes, on the device or pinned
        self._blocks: list[Block] = [
            (p, self.kept[p.number] if p.number in self.kept else self._load(p))
            for p in self._share.partitions
        ]

        slices, window = self.vectors.slices, plan.window
        self._tiles: list[list[tuple[slice, list[Block]]]] = [[] for _ in slices]
        if window:
            for (row, column), blocks in groupby(
                self._blocks, lambda b: (b[0].target_start // window, b[0].source_start // window)
            ):
                self._tiles[row].append((slices[column], list(blocks)))
        else:
            if set(self._share.tiers) == {"device"}:
                self._blocks = kernels.bundle(self._blocks, space.arrays["bundle"])
            self._tiles[0].append((slices[0], self._blocks))

    def visit(
        self,
        work: Callable[[Partition, Array], object],
        wanted: Callable[[Partition], bool] | None = None,
    ) -> None:
        """`work(partition, its bytes on the device)` for this worker's, perhaps several at once.

        `wanted` may pass some over, but only if the plan has any `streamed`.
        """
        self.space.pipeline.apply(work, (b for b in self._blocks if not wanted or wanted(b[0])))

    def multiply(self, step: Step, values: str, sums: str) -> None:
        """One pass: GIM-V's `combine2` and `combine_all`, from one vector into another."""
        vectors, identity = self.vectors, step.identity
        for targets, tiles in zip(vectors.slices, self._tiles, strict=True):
            into = vectors.room(sums, targets)
            into.fill(identity)
            for sources, blocks in tiles:
                shown = vectors.show(values, sources)
                work = partial(self._multiply, step, shown, sources.start, into, targets.start)
                self.space.pipeline.apply(work, blocks)
            vectors.save(sums, targets)
        for rank, start, piece in self.trade(sums, self._share.targets):
            vectors.fold(sums, step.ufunc, self.plan.shares[rank].targets.start, start, piece)

    def trade(self, name: str, part: slice) -> Iterator[tuple[int, int, np.ndarray]]:
        """Offer some rows of a vector, and get the other workers', as (rank, start, piece)."""
        if not self._peers:
            return iter(())
        return self._peers.trade(self.vectors.fetch(name, part), self.plan.buffers.outbound.size)

    def agree(self, value: float) -> float:
        """The first worker's value. Whatever decides the number of passes must go through this."""
        return self._peers.agree(value) if self._peers else value

    def _keep(self) -> dict[int, Array]:
        cache, pipeline = self.space.cache, self.space.pipeline
        if cache is None:
            return {}
        resident, pinned = self._share.within("device"), self._share.within("pinned")
        kept = self._places(resident, cache.device) | self._places(pinned, cache.pinned)
        if cache.filled != (content := f"share {self.rank}"):
            cache.filled = ""
            for packed, p in zip(pipeline.feed(map(self._load, resident)), resident, strict=True):
                kept[p.number][...] = packed
            for _ in pipeline.map(lambda p, _: self.edges.read(p, kept[p.number]), pinned):
                pass
            cache.filled = content
        return kept

    def _load(self, partition: Partition) -> Load:
        fill = partial(self.edges.read, partition)
        return Load((self.edges.size(partition),), np.dtype("uint8"), fill)

    def _places(self, partitions: list[Partition], memory: Array) -> dict[int, Array]:
        places, start = {}, 0
        for partition in partitions:
            places[partition.number] = memory[start : start + self.edges.size(partition)]
            start += aligned(self.edges.size(partition))
        return places
