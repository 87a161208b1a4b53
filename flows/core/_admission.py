"""The stages that a job has planned, each of which was found to fit its budget."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ...chunked.display import Tiling
from ...clusters import Plan
from ...clusters.memory import Budget, Buffers, Stage, fit
from ..io._writing import Extent, WritePlan, plan_writing
from ._planning import HasStages, only_planning

S = TypeVar("S", bound=HasStages)


class Admission:
    def __init__(self, flow: str, format: str) -> None:
        self._flow, self._format = flow, format
        self._stages: list[Stage] = []
        self._tiling: Tiling | None = None
        self.writing: WritePlan | None = None  # of the result, in a format that is not Zarr

    def admit(
        self,
        planner: Callable[[Budget], S | None],
        result: Extent | None,
        budget: Budget,
        name: str,
        held: int,
    ) -> tuple[S, list[Stage]]:
        """The planner's plan, and its stages with those that write any `result`.

        The job has `held` bytes of memory throughout, which no stage can use.
        """

        def both(budget: Budget) -> tuple[S, WritePlan | None] | None:
            budget = budget.less(held)
            own = planner(budget)
            if own is None or result is None or self._format == ".zarr":
                return None if own is None else (own, None)
            writing = plan_writing(budget, self._format, result)
            return writing and (own, writing)

        own, writing = fit(both, budget, f"{self._flow} of {name}")
        stages = [*own.stages, *(writing.stages if writing else ())]
        for stage in stages:
            buffers = replace(stage.buffers, loose=stage.buffers.loose + held)
            self._stages.append(replace(stage, buffers=buffers))
        self.writing = writing or self.writing
        if only_planning.get():
            self._tiling = getattr(own, "tiling", self._tiling)
        return own, stages

    def plan(self, budget: Budget, remarks: tuple[str, ...], saved_bytes: int) -> Plan:
        """Objects are saved before any stage is dealt out, so that has no units."""
        saving = [Stage("save input", 0, Buffers(), written=saved_bytes)] if saved_bytes else []
        return Plan(self._flow, budget, (*saving, *self._stages), remarks, self._tiling)
