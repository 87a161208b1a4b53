"""Planning a flow without running it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, cast

from ...chunked import InputError
from ...clusters import Plan
from ..core import PlanningDone
from ..spec import Call, FlowSpec, Options

P = ParamSpec("P")


def plan(flow: Callable[P, Any], *arguments: P.args, **keywords: P.kwargs) -> Plan:
    """Say what a flow would do. Nothing is computed, and no output is made.

    Parameters
    ----------
    flow : callable
        A flow, such as `flows.cov`.
    *arguments, **keywords
        What it would be called with.

    Returns
    -------
    clusters.Plan
        The stages, with the bytes that each moves and holds. Print it for a table of them.

    Examples
    --------
    >>> import numpy as np
    >>> from outcore import flows
    >>> np.save("keys.npy", np.arange(1000))
    >>> plan = flows.plan(flows.sort, "keys.npy", "sorted.zarr", memory="64MiB")
    >>> plan.flow, plan.read_bytes
    ('sort', 8000)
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
