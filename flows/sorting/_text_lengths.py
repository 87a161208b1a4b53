"""The lengths of the rows' text, which a plan needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ...chunked.columns import Column
from ...chunked.stores import bands
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, OneStage
from ._records import Records


def measured(context: Context, records: Records, columns: Sequence[Column]) -> Records:
    """The records with their `lengths`, from one pass over the offsets."""
    if all(column.type != pa.large_string() for column in columns):
        return records

    def planner(budget: Budget) -> OneStage | None:
        reading = records.overhead(0) + (8 << 10) * (len(records.texts) + 4)
        buffers = Buffers(loose=max(reading, min(budget.host_room, 32 << 20)))
        stage = Stage("measure text", 1, buffers, 8 * records.rows * len(records.texts))
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner).stage
    context.describe_later_stages(
        "The later stages depend on the lengths of the text, which these find."
    )
    return replace(records, lengths=context.run(stage, [partial(_measure, records)])[0])


def _measure(records: Records, space: Workspace) -> tuple[int, ...]:
    nbytes = (space.buffers.loose - records.overhead(0)) // (len(records.texts) + 6)
    counts, before, done = np.zeros(64, np.int64), 0, 0
    for offsets in zip(*(bands(t.offsets, nbytes) for t in records.texts.values()), strict=True):
        ends = np.sum(offsets, axis=0)
        counts += np.bincount(np.frexp(np.diff(ends, prepend=before))[1], minlength=64)
        before, done = ends[-1], done + len(ends)
        space.progress(done / (records.rows + 1))
    return tuple(np.trim_zeros(counts, "b").tolist())
