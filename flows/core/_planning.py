"""What every operation's own plan has in common, and the end of a job that is only planned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ...clusters import Plan
from ...clusters.memory import Budget, Stage, attempt


class HasStages(Protocol):
    @property
    def stages(self) -> tuple[Stage, ...]: ...


@dataclass(frozen=True)
class OneStage:
    """A plan that has nothing to say beyond its stage."""

    stage: Stage

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self.stage,)


@dataclass(frozen=True)
class SeveralPlans:
    """The plans of operations that run in turn. Admitted as one, a refusal does for them all."""

    plans: tuple[Any, ...]

    @classmethod
    def of(
        cls, planners: Sequence[Callable[[Budget], HasStages | None] | None], budget: Budget
    ) -> "SeveralPlans | None":
        """Where there is no planner, the plan is None."""
        plans = tuple(planner and attempt(planner, budget) for planner in planners)
        fits = all(plan or not planner for planner, plan in zip(planners, plans, strict=True))
        return cls(plans) if fits else None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(stage for plan in self.plans if plan for stage in plan.stages)


class PlanningDone(BaseException):
    """Unwinds a job that is only being planned, from the point where work would start.

    Only `flows.plan` makes such a job, and it calls the flow itself, so this passes through no
    user's code. It is not an `Exception`, so an operation's handlers do not catch it.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
