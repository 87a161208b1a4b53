"""A stage whose workers all run at once, and which goes on when one of them is lost."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ...clusters.exchange import NcclFailed, WorkerLost
from ...clusters.executor import Workspace, check_losses
from ...clusters.memory import Stage
from ...clusters.resume import Checkpoints, SavedState
from ._context import Context

T = TypeVar("T")
Work = Callable[[Checkpoints, SavedState | None, Workspace], T]


def run_together(
    context: Context, stage: Stage, among: Callable[[int], tuple[Stage, Work[T]]]
) -> T:
    """The first worker's value. `among` gives the stage and its work for so many workers.

    If one is lost, the work is shared out again, and goes on from its last checkpoint.
    """
    context.start()
    journal, pool = context.journal, context.executor.pool
    name = journal.next_name("together")
    if done := journal.enter(stage, name, "", 1):
        return done[0]
    checkpoints, losses = context.checkpoints(name), 0
    saved = checkpoints.latest() if journal.resumed else None
    while True:
        own, work = among(max(1, len(pool.members)))
        try:
            value = context.executor.run_together(own, partial(work, checkpoints, saved))
        except WorkerLost as lost:
            before, saved = saved, checkpoints.latest()
            if (saved and saved.folder) != (before and before.folder):
                losses = 0  # it reached a new checkpoint
            if not isinstance(lost, NcclFailed):  # which happens once among the same workers
                losses += 1
            check_losses(stage, losses)
            pool.wait_for_worker()
            continue
        journal.put(name, "", 0, value)
        return value
