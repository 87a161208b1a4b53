"""Planning an algorithm on the engine, and running it on the workers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from ....clusters.executor import Workspace
from ....clusters.memory import Stage
from ....clusters.resume import Checkpoints, SavedState
from ...core import Context, Extent, run_together
from ._engine import Engine
from ._grid import cut_grid
from ._plan import EnginePlan, GridPlan, plan_engine, plan_tiers
from ._workload import Workload

T = TypeVar("T")


@dataclass(frozen=True)
class EngineRun(Generic[T]):
    value: T
    load_seconds: float  # bringing in the partitions that stay, and any vectors that have a source
    seconds: float  # the algorithm, less what it does only on the first worker
    written: Any = None


def admit_engine(
    context: Context, choices: Sequence[Workload], base: str | None, result: Extent | None = None
) -> EnginePlan:
    """The plan for the first choice that fits. This cuts the edges into a grid if it must."""
    plan = context.admit(partial(plan_engine, choices, base), result, pin=False)
    if isinstance(plan, GridPlan):
        context.describe_later_stages(
            f"The vertex vectors outgrow the GPU, so {plan.workload.stage} will walk a grid of "
            f"{plan.slices} x {plan.slices} tiles, once the edges are cut."
        )
        context.start()
        workload = replace(plan.workload, edges=cut_grid(context, plan))
        plan = context.admit(partial(plan_tiers, workload, None, plan.window), result, pin=False)
    elif plan.buffers.device != context.budget.device:
        reason = plan.workload.on_host_because or "its vertices outgrow --gpu-memory"
        context.notice(f"{plan.workload.stage} runs on the host, because {reason}.")
    return plan


def run_engine(
    context: Context,
    plan: EnginePlan,
    solve: Callable[[Engine], T],
    write: Callable[[Engine], object] | None = None,
) -> EngineRun[T]:
    """Every worker solves. The first then writes, and its value is returned.

    If one is lost, the partitions are dealt again and the rest go on from the last checkpoint.
    """

    def among(workers: int) -> tuple[Stage, partial[EngineRun[T]]]:
        own = plan.among(workers)
        return own.stages[0], partial(_work, own, solve, write)

    return run_together(context, plan.stages[0], among)


def _work(
    plan: EnginePlan,
    solve: Callable[[Engine], T],
    write: Callable[[Engine], object] | None,
    checkpoints: Checkpoints,
    saved: SavedState | None,
    space: Workspace,
) -> EngineRun[T]:
    started = time.perf_counter()
    engine = Engine(plan, space, checkpoints, saved)
    space.backend.wait(space.backend.mark())
    loaded = time.perf_counter()
    value = solve(engine)
    space.backend.wait(space.backend.mark())
    solved = time.perf_counter()
    written = write(engine) if write and engine.rank == 0 else None
    return EngineRun(value, loaded - started, solved - loaded, written)
