"""`verify`: one pass over every chunk of a store, against its checksum."""

from functools import partial
from typing import Unpack

from ...chunked import StoreError
from ...chunked.stores import arrays_of
from ..core._auditing import plan_audit
from ..core._report import Report
from ..job._job import Job
from ..spec import Options, flow

_NAMED = 10


@flow("check every chunk of a store against its checksum", reads="store")
def verify(data: object, **options: Unpack[Options]) -> Report:
    """Check all of a store, a graph's older snapshots included. Its `facts` count the `chunks`.

    Damage is a `StoreError` that names the first chunk at fault, and others in its notes.
    """
    with Job("verify", data, None, options, writes=False) as job:
        arrays = list(arrays_of(job.input.path))
        audit = job.context.admit(partial(plan_audit, arrays), last=True)
        (stage,), chunks = audit.stages, len(audit.chunks)
        if faults := [fault for share in job.context.run(stage, audit.units) for fault in share]:
            error = StoreError(faults[0])
            for fault in faults[1:_NAMED]:
                error.add_note(fault)
            error.add_note(f"Damaged in {job.input.name}: {len(faults):,} of {chunks:,} chunks.")
            raise error
        return job.report({"arrays": len(arrays), "chunks": chunks, "bytes": stage.read})
