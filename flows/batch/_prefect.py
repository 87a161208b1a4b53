"""A batch flow as a Prefect flow, with a task for each step. Importing this imports Prefect."""

import datetime
from collections.abc import Callable
from typing import Any

from prefect import State, flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import filters
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runtime import flow_run
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed
from prefect.types.entrypoint import EntrypointType

from ...chunked import InputError
from ...chunked._errors import first_line
from ._file import FlowFile
from ._running import run_file
from ._steps import Step

_NAME = "outcore"


@flow(name=_NAME, persist_result=False)
def batch(path: str, options: dict[str, Any], date: datetime.date | None = None) -> State[Any]:
    """Runs the steps of an outcore flow that are out of date. Give a `date` to backfill."""
    file, states = FlowFile.read(path, options), dict[str, State[Any]]()

    def attempt(step: Step, work: Callable[[], bool] | None) -> bool:
        @task(
            name=step.name,
            task_run_name=step.name.replace("{", "{{").replace("}", "}}"),
            retries=file.retries,
            retry_delay_seconds=file.retry_delay,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def take() -> Any:
            return True if work and work() else Completed(name="Skipped", data=False)

        earlier = [states[name] for name in step.needs]
        states[step.name] = state = take(wait_for=earlier, return_state=True)
        return work is not None and bool(state.result())  # which raises the step's error

    date = date or file.date_at(flow_run.get_scheduled_start_time())
    report = run_file(file, date, False, get_run_logger().info, attempt)
    return Completed() if report.ok else Failed(message=repr(report))


def serve_file(file: FlowFile, options: dict[str, Any]) -> None:
    try:
        schedule = Cron(file.schedule or "", timezone=file.timezone)
    except ValueError as error:
        raise InputError(f"{file.path}: {first_line(error)}") from None
    _cancel_missed_runs(name := file.path.stem)
    # With only a limit, runs would queue up behind a slow one.
    alone = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    batch.serve(
        name,
        schedule=schedule,
        global_limit=alone,
        parameters={"path": str(file.path), "options": options},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _cancel_missed_runs(name: str) -> None:
    """Those that fell due after an earlier `serve` was killed would all start at once."""
    remedy = "Run `prefect server start`, and set PREFECT_API_URL to its address and /api."
    if not get_current_settings().api.url:  # Prefect would warn, and never run anything
        raise InputError(f"serve needs a Prefect server. {remedy}")
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(f"no Prefect server answers ({first_line(error)}). {remedy}")
        now: Any = datetime.datetime.now(datetime.UTC)
        late = filters.FlowRunFilter.model_validate(
            {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": {"before_": now}}
        )
        ours = {
            "flow_filter": filters.FlowFilter.model_validate({"name": {"any_": [_NAME]}}),
            "deployment_filter": filters.DeploymentFilter.model_validate(
                {"name": {"any_": [name]}}
            ),
        }
        while missed := client.read_flow_runs(flow_run_filter=late, **ours):
            for each in missed:
                state = Cancelled(message="Nothing was serving the flow. Backfill it by its date.")
                client.set_flow_run_state(each.id, state, force=True)
