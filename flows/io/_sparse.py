"""Any sparse input as compressed rows: in place where it is stored so, and otherwise in scratch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked.arrays import CsrArray, KeptRows, RowMask, Source, Transposed, transposed
from ...chunked.formats import Dense, SparseEntries, SparseNpz
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, OneStage
from ._sparse_order import sort_by_row
from ._sparse_selection import Selection, select_entries

_UNPACKING_BYTES = 128 << 10  # that are read at a time


def as_sparse(
    context: Context, name: str, source: Source, columns: Sequence[int] | None, by_rows: bool
) -> Source:
    """These columns of a sparse source, as a `CsrArray`. With `by_rows`, its transpose is one."""
    mask = None
    if isinstance(source, KeptRows):
        source, mask = source.source, source.mask
    if isinstance(source, Dense) and isinstance(npz := source.entries, SparseNpz):
        source = source if npz.format == "coo" else _unpacked(context, npz)
    if mask or columns is not None:
        rows = _in_rows(context, name, source, False)
        counts = (mask.count if mask else rows.shape[0],)
        selection = Selection(counts, mask and partial(_kept_class, mask), columns)
        ((source, _),) = select_entries(context, rows, selection)
    rows = _in_rows(context, name, source, by_rows)
    return Transposed(rows) if by_rows else rows


def _kept_class(mask: RowMask, start: int, stop: int) -> np.ndarray:
    return np.where(mask.kept(start, stop), 0, -1)


def _in_rows(context: Context, name: str, source: Source, turned: bool) -> CsrArray:
    """The source or, if `turned`, its transpose."""
    if isinstance(source, Dense):
        return sort_by_row(context, name, source.entries, turned)
    source = transposed(source) if turned else source
    if isinstance(source, CsrArray):
        return source
    return sort_by_row(context, name, SparseEntries.of(source), False)


def _unpacked(context: Context, npz: SparseNpz) -> Source:
    """The archive is read through once, for its checksums. What is compressed goes to scratch."""
    folder, nbytes = context.scratch / "unpacked", npz.paths[0].stat().st_size

    def planner(budget: Budget) -> OneStage | None:
        buffers = Buffers(loose=4 * _UNPACKING_BYTES)
        stage = Stage("unpack input", len(npz.MEMBERS), buffers, nbytes, npz.unpacked_bytes())
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner).stage
    if not context.planning:
        context.check_space(stage.written, 0)
        context.run(stage, [partial(_unpack, npz, member, folder) for member in npz.MEMBERS])
    return npz.source(folder, context.planning)


def _unpack(npz: SparseNpz, member: str, folder: Path, space: Workspace) -> None:
    for fraction in npz.unpack(member, folder, _UNPACKING_BYTES):
        space.progress(fraction)
