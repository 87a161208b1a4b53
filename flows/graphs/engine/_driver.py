"""Planning an algorithm on the engine, and running it on the workers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from ....clusters._workspace import Workspace
from ..._job import Job
from ..._writing import Extent
from ._engine import Engine
from ._grid import cut_grid
from ._needs import Needs
from ._plan import EnginePlan, GridPlan, plan_engine, plan_tiers

T = TypeVar("T")


@dataclass(frozen=True)
class Run(Generic[T]):
    value: T
    load_seconds: float  # bringing in the partitions that stay
    seconds: float  # the algorithm, less what it does only on the first worker


def admit_engine(
    job: Job, choices: Sequence[Needs], base: str | None, result: Extent | None = None
) -> EnginePlan:
    """The plan for the first choice that fits. This cuts the edges into a grid if it must."""
    plan = job.admit(partial(plan_engine, choices, base), result)
    if isinstance(plan, GridPlan):
        job.remarks.append(
            f"The vertex vectors outgrow the GPU, so {plan.needs.stage} will walk a grid of "
            f"{plan.slices} x {plan.slices} tiles, once the edges are cut."
        )
        job.start()
        needs = replace(plan.needs, edges=cut_grid(job, plan, job.folders.scratch / "grid"))
        plan = job.admit(partial(plan_tiers, needs, None, plan.window), result)
    elif plan.buffers.device != job.budget.device:
        job.notice(
            f"{plan.needs.stage} runs on the host, because its vertices outgrow --gpu-memory."
        )
    return plan


def run_engine(
    job: Job,
    plan: EnginePlan,
    solve: Callable[[Engine], T],
    write: Callable[[Engine], object] | None = None,
) -> Run[T]:
    """Every worker solves. The first then writes, and its value is returned."""
    job.start()
    work = partial(_work, plan, solve, write)
    return job.team.run_together(plan.stages[0], [work] * len(plan.shares))[0]


def _work(
    plan: EnginePlan,
    solve: Callable[[Engine], T],
    write: Callable[[Engine], object] | None,
    space: Workspace,
) -> Run[T]:
    started = time.perf_counter()
    engine = Engine(plan, space)
    loaded = time.perf_counter()
    value = solve(engine)
    space.backend.wait(space.backend.mark())
    solved = time.perf_counter()
    if write and engine.rank == 0:
        write(engine)
    return Run(value, loaded - started, solved - loaded)
