"""`verify`: one pass over every chunk of a store, against its checksum."""

from functools import partial
from typing import Unpack

from ...chunked import StoreError
from ...chunked.stores import arrays_of
from ..core import Report, plan_audit
from ..job import Job
from ..spec import Options, flow

_NAMED = 10


@flow("check every chunk of a store against its checksum", reads="store")
def verify(data: object, **options: Unpack[Options]) -> Report:
    """Check every chunk of a store against its checksum, a graph's older snapshots included.

    Parameters
    ----------
    data : path or result
        The store.
    **options
        Where to run, such as `device`, `cluster` and `memory`. See `flows.Options`.

    Returns
    -------
    Report
        Its `facts` count the `chunks`.

    Raises
    ------
    StoreError
        If the store is damaged. It names the first chunk at fault, and others in its notes.

    Examples
    --------
    >>> from outcore import flows
    >>> stored = flows.import_matrix([[1.0, 2.0]], "samples.zarr")
    >>> flows.verify("samples.zarr").facts["chunks"]
    1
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
