"""What every operation's own plan has in common, and the end of a job that is only planned."""

from dataclasses import dataclass
from typing import Protocol

from ...clusters import Plan
from ...clusters.memory import Stage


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


class PlanningDone(BaseException):
    """Unwinds a job that is only being planned, from the point where work would start.

    Only `flows.plan` makes such a job, and it calls the flow itself, so this passes through no
    user's code. It is not an `Exception`, so an operation's handlers do not catch it.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
