"""The stages that a job has planned, each of which was found to fit its budget."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from ...chunked import InputError
from ...chunked.display import Tiling
from ...chunked.formats import OutputOptions
from ...clusters import Plan
from ...clusters.memory import Budget, Buffers, Stage, fit
from ._planning import HasStages
from ._resources import Resources
from ._write_plan import Extent, WritePlan, plan_writing

S = TypeVar("S", bound=HasStages)


class InputFacts(Protocol):
    """What a job's inputs add to its plans."""

    name: str  # of the main one
    listing_bytes: int  # memory that is held throughout, and that no stage can use

    @property
    def saved_bytes(self) -> int: ...


class Admission:
    """Gathers the stages of all of a job's operations into one `Plan`."""

    def __init__(
        self, flow: str, output: OutputOptions, resources: Resources, inputs: InputFacts
    ) -> None:
        self._flow, self._resources, self._inputs = flow, resources, inputs
        self.output, self.format = output, output.format
        self.remarks: list[str] = []
        # What the plan says of the stages that it cannot show. None once it has them all.
        self.later_stages: str | None = "The later stages depend on these, and are not shown."
        self._stages: list[Stage] = []
        self._tiling: Tiling | None = None
        self.writing: WritePlan | None = None  # of the result, in a format that is not Zarr

    def admit(
        self,
        planner: Callable[[Budget], S | None],
        result: Extent | None,
        budget: Budget,
    ) -> tuple[S, list[Stage]]:
        """The planner's plan, and its stages with those that write any `result`."""
        held = self._inputs.listing_bytes
        if result and result.matrix and self.output.partition_by:
            raise InputError("--partition-by is for tables, and this result is a matrix.")
        if result and result.names:
            self.output.check_names(result.names)

        def both(budget: Budget) -> tuple[S, WritePlan | None] | None:
            budget = budget.less(held)
            own = planner(budget)
            if own is None or result is None or self.format == ".zarr":
                return None if own is None else (own, None)
            writing = plan_writing(budget, self.format, result)
            return writing and (own, writing)

        own, writing = fit(both, budget, f"{self._flow} of {self._inputs.name}")
        stages = [*own.stages, *(writing.stages if writing else ())]
        for stage in stages:
            buffers = replace(stage.buffers, loose=stage.buffers.loose + held)
            self._stages.append(replace(stage, buffers=buffers))
        self._resources.listing.timeline.expect(stage.name for stage in stages)
        self.writing = writing or self.writing
        if self._resources.planning:
            self._tiling = getattr(own, "tiling", self._tiling)
        return own, stages

    def close(self) -> None:
        """The job's last stages have been admitted."""
        self.later_stages, self._resources.listing.timeline.complete = None, True

    def plan(self) -> Plan:
        """Objects are saved before any stage is dealt out, so that has no units."""
        saved_bytes, remarks = self._inputs.saved_bytes, list(self.remarks)
        if self._stages and self.later_stages:
            remarks.append(self.later_stages)
        if self._resources.supposed:
            remarks.append("These workers are not there: each is taken to be like this machine.")
        saving = [Stage("save input", 0, Buffers(), written=saved_bytes)] if saved_bytes else []
        stages = *saving, *self._stages
        return Plan(self._flow, self._resources.budget, stages, tuple(remarks), self._tiling)
