"""Vertex vectors on their way between workers: from card to card by NCCL, or else by Dask."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....chunked.arrays import spans
from ....clusters.device import Array, view
from ....clusters.executor import Workspace
from ._plan import EnginePlan
from ._vectors import Vectors

Piece = tuple[int, Array]  # values that lie beside the vector, and the place of the first in it


class VectorExchange:
    """Every worker must make the same calls, in one order. Alone, they do nothing."""

    def __init__(self, plan: EnginePlan, space: Workspace, vectors: Vectors) -> None:
        self._offered, self._space, self._vectors = plan.offered, space, vectors
        self._peers = space.peers if len(plan.shares) > 1 else None
        self.rank = self._peers.rank if self._peers else 0
        self._on_host = plan.window is not None or space.backend.shares_memory
        self._direct = self._peers is not None and self._peers.link_cards(plan.buffers.nccl)

    def agree(self, value: float) -> float:
        """The first worker's value. Sums differ by rounding, and all must stop together."""
        return self._peers.gather(float(value))[0] if self._peers else value

    def total(self, value: int) -> int:
        return sum(self._peers.gather(value)) if self._peers else value

    def most(self, value: int) -> int:
        return max(self._peers.gather(value)) if self._peers else value

    def gather(self, value: Any) -> list[Any]:
        """Each worker's small, plain value, by rank."""
        return self._peers.gather(value) if self._peers else [value]

    def combine(self, name: str, ufunc: np.ufunc) -> None:
        """Combine the rows that each of the others offers into this worker's copy of a vector."""
        if not self._peers:
            return
        whole = self._vectors.whole(name)
        flat, width = whole.reshape(-1), whole[:1].size
        parts = [slice(part.start * width, part.stop * width) for part in self._offered]
        for start, piece in (self._by_place if self._direct else self._by_dask)(flat, parts):
            place = flat[start : start + len(piece)]
            ufunc(place, piece, out=place)

    def others(self, name: str) -> Iterator[Piece]:
        """The others' copies of a 1-D vector. Each may have taken in those before it."""
        if not self._peers:
            return iter(())
        flat = self._vectors.whole(name)
        return self._by_rank(flat) if self._direct else self._by_dask(flat, self._offered)

    def lists(self, mine: Array) -> Iterator[Array]:
        """The others' 1-D arrays on the device, each of any length that an outbound slot holds."""
        whole = [slice(0, None)] * len(self._offered)
        pieces = self._by_rank(mine) if self._direct else self._by_dask(mine, whole)
        return (piece for _, piece in pieces)

    def _by_dask(self, flat: Array, parts: list[slice]) -> Iterator[Piece]:
        assert self._peers
        pipeline, own = self._space.pipeline, flat[parts[self.rank]]
        mine = own.copy() if self._on_host else pipeline.fetch(own)
        for rank, start, values in self._peers.trade(mine, self._space.buffers.outbound.size):
            pieces = [(slice(0, None), values)] if self._on_host else pipeline.send(values)
            for place, piece in pieces:
                yield parts[rank].start + start + place.start, piece

    def _by_place(self, flat: Array, parts: list[slice]) -> Iterator[Piece]:
        """A stretch at a time, so that a worker sends its values before any is added to them."""
        assert self._peers
        with self._space.pipeline.lend() as slots:
            self._peers.gather(None)  # a slow pass is no fault, so NCCL's clock starts after it
            step = self._space.buffers.outbound.size // flat.itemsize
            arriving, leaving = (view(slot, (step,), flat.dtype) for slot in slots)
            for first, last in spans(0, len(flat), step):
                cuts = [(max(first, part.start), min(last, part.stop)) for part in parts]
                own = flat[slice(*cuts[self.rank])]
                leaving[: len(own)] = own
                for rank, (start, stop) in enumerate(cuts):
                    if start < stop:
                        piece = (leaving if rank == self.rank else arriving)[: stop - start]
                        self._peers.broadcast(piece, rank)
                        if rank != self.rank:
                            yield start, piece

    def _by_rank(self, flat: Array) -> Iterator[Piece]:
        """A worker at a time, so that a vector does not change while it is being sent."""
        assert self._peers
        with self._space.pipeline.lend() as (slot, _):
            step = self._space.buffers.outbound.size // flat.itemsize
            for rank, length in enumerate(self._peers.gather(len(flat))):
                for start, stop in spans(0, length, step):
                    if rank == self.rank:
                        self._peers.broadcast(flat[start:stop], rank)
                    else:
                        self._peers.broadcast(
                            piece := view(slot, (stop - start,), flat.dtype), rank
                        )
                        yield start, piece
