"""Whether what was written is all there, by a stage that reads it against its checksums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...chunked import StoreError
from ...chunked.arrays import Index
from ...chunked.formats import Written
from ...chunked.stores import Stored
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares, unit_count

Checked = Stored | Written
Chunk = tuple[Checked, Index]


@dataclass(frozen=True)
class Audit:
    chunks: Sequence[Chunk]
    stages: tuple[Stage]

    @property
    def units(self) -> list[Callable[[Workspace], list[str]]]:
        """Each returns a message for each of its chunks that is damaged."""
        return [partial(_check, share) for share in shares(self.chunks, self.stages[0].units)]


def plan_audit(arrays: Sequence[Checked], budget: Budget) -> Audit | None:
    chunks = [(array, index) for array in arrays for index in array.indices]
    nbytes = sum(array.chunk_bytes for array, _ in chunks)
    ring = budget.on_cpu().ring(max((array.chunk_bytes for array in arrays), default=0))
    units = min(len(chunks), unit_count(nbytes, budget.on_cpu()))
    stage = Stage("verify", units, Buffers(inbound=ring), nbytes)
    return Audit(chunks, (stage,)) if budget.holds(stage.buffers) else None


def _check(chunks: Sequence[Chunk], space: Workspace) -> list[str]:
    def fault_of(chunk: Chunk, room: np.ndarray) -> str | None:
        try:
            return chunk[0].check(chunk[1], room)
        except StoreError as error:
            return str(error)

    faults = []
    for done, fault in enumerate(space.pipeline.map(fault_of, chunks)):
        space.progress(done / len(chunks))
        faults += [fault] if fault else []
    return faults
