"""Planning a flow without running it, and what every flow's own plan has in common."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, Protocol

from ...chunked import InputError
from ...clusters import Plan
from ...clusters.memory import Stage

P = ParamSpec("P")

only_planning = ContextVar("only_planning", default=False)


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


class Planned(Exception):
    """Ends a flow that is only being planned, at the point where work would start."""


def plan(flow: Callable[P, Any], *arguments: P.args, **keywords: P.kwargs) -> Plan:
    """What `flow(*arguments, **keywords)` would do. Nothing is computed, and no output made."""
    if not callable(flow):
        raise InputError(f"plan takes a flow's function, such as flows.cov, and not {flow!r}.")
    token = only_planning.set(True)
    try:
        flow(*arguments, **keywords)
    except Planned as planned:
        return planned.args[0]
    finally:
        only_planning.reset(token)
    raise InputError(f"{flow.__name__} is not a flow with a plan.")
