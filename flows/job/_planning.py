"""Planning a flow without running it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, cast

from ...chunked import InputError
from ...clusters import Plan
from ..core._planning import PlanningDone
from ..spec import Call, FlowSpec, Options

P = ParamSpec("P")


def plan(flow: Callable[P, Any], *arguments: P.args, **keywords: P.kwargs) -> Plan:
    """What `flow(*arguments, **keywords)` would do. Nothing is computed, and no output made.

    The plan has the stages of every operation that the flow calls. Where later stages depend on
    what earlier ones find, its `remarks` say so. A function of your own is refused, since it could
    do anything between the flows that it calls: plan each of them.
    """
    if isinstance(flow, partial):
        return plan(flow.func, *flow.args, *arguments, **flow.keywords | keywords)
    spec = getattr(flow, "spec", None)
    if not isinstance(spec, FlowSpec) or hasattr(getattr(flow, "__wrapped__", None), "spec"):
        # A wrapper made by `functools.wraps` has a copy of the spec, and is not the flow.
        raise InputError(f"plan takes a flow's function, such as flows.cov, and not {flow!r}.")
    if spec.is_job:
        call = Call.among(cast(Options, spec.checked(*arguments, **keywords)))
        assert call
        try:
            inspect.unwrap(flow)(**call.to_plan())
        except PlanningDone as done:
            return done.plan
    raise InputError(f"{spec.function_name} is not a flow with a plan.")
