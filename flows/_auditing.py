"""Whether what was written is all there: by its sizes, or by a stage that reads its checksums."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..chunked import StoreError
from ..chunked._contents import Stored
from ..chunked._files import statuses_under
from ..chunked._zarr import ChunkedArray, Index
from ..clusters._budget import Budget, Buffers
from ..clusters._plan import Stage, shares, unit_count
from ..clusters._workspace import Workspace
from ._writing import Written

Chunk = tuple[Stored, Index]


def check_sizes(folder: Path, arrays: Iterable[Stored]) -> None:
    """This takes one listing, and no reading."""
    sizes = {name: status.st_size for name, status in statuses_under(folder)}
    for array in (each for each in arrays if isinstance(each, ChunkedArray)):
        for path in map(array.chunk_path, array.indices):
            size = sizes.get(str(path))
            if not size or (not array.compressor and size != array.chunk_bytes + 4):
                raise lost_work(path)


def check_files(files: Iterable[Written]) -> None:
    for file in files:
        if not file.path.is_file() or file.path.stat().st_size != file.nbytes:
            raise lost_work(file.path)


def lost_work(path: Path) -> StoreError:
    return StoreError(f"{path} was damaged when a run or a worker stopped. Run this again.")


@dataclass(frozen=True)
class Audit:
    chunks: Sequence[Chunk]
    stages: tuple[Stage]

    @property
    def units(self) -> list[Callable[[Workspace], list[str]]]:
        """Each returns a message for each of its chunks that is damaged."""
        return [partial(_check, share) for share in shares(self.chunks, self.stages[0].units)]


def plan_audit(arrays: Sequence[Stored], budget: Budget) -> Audit | None:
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
