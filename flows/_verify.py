"""`verify`: one pass over every chunk of a store, against its checksum."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np

from ..chunked import StoreError
from ..chunked._contents import Stored, arrays_of
from ..chunked._sources import ceil_div
from ..chunked._zarr import Index
from ..clusters._budget import Budget, Buffers
from ..clusters._plan import Stage, shares
from ..clusters._workspace import Workspace
from ._job import Job
from ._options import Options
from ._planning import OneStage
from ._report import Report

_UNIT_BYTES, _NAMED = 4 << 30, 10


def verify(data: object, **options: Unpack[Options]) -> Report:
    """Check all of a store, a graph's older snapshots included. Its `facts` count the `chunks`.

    Damage is a `StoreError` that names the first chunk at fault, and others in its notes.
    """
    with Job("verify", data, None, options, writes=False) as job:
        arrays = list(arrays_of(job.path))
        chunks = [(array, index) for array in arrays for index in array.indices]
        nbytes = sum(array.chunk_bytes for array, _ in chunks)

        def planner(budget: Budget) -> OneStage | None:
            units = min(len(chunks), max(budget.workers, ceil_div(nbytes, _UNIT_BYTES)))
            ring = budget.on_cpu().ring(max(array.chunk_bytes for array in arrays))
            stage = Stage("verify", units, Buffers(inbound=ring), nbytes)
            return OneStage(stage) if budget.holds(stage.buffers) else None

        stage = job.admit(planner).stage
        found = job.run(stage, [partial(_check, share) for share in shares(chunks, stage.units)])
        if faults := [fault for share in found for fault in share]:
            error = StoreError(faults[0])
            for fault in faults[1:_NAMED]:
                error.add_note(fault)
            error.add_note(f"Damaged in {job.name}: {len(faults):,} of {len(chunks):,} chunks.")
            raise error
        return job.report({"arrays": len(arrays), "chunks": len(chunks), "bytes": nbytes})


def _check(chunks: Sequence[tuple[Stored, Index]], space: Workspace) -> list[str]:
    def fault_of(chunk: tuple[Stored, Index], room: np.ndarray) -> str | None:
        try:
            return chunk[0].check(chunk[1], room)
        except StoreError as error:
            return str(error)

    faults = []
    for done, fault in enumerate(space.pipeline.map(fault_of, chunks)):
        space.progress(done / len(chunks))
        faults += [fault] if fault else []
    return faults
