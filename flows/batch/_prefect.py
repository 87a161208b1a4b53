"""A batch flow as a Prefect flow, with a task for each step. Importing this imports Prefect."""

import datetime
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prefect import State, flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import filters
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runtime import flow_run
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Crashed, Failed
from prefect.types.entrypoint import EntrypointType

from ...chunked import InputError, OutputError
from ...chunked.errors import first_line
from ._file import FlowFile
from ._ledger import Ledger
from ._runner import StepChoice, run_file
from ._steps import Step

_NAME = "outcore"


@flow(name=_NAME, persist_result=False)
def batch(path: str, options: dict[str, Any], date: datetime.date | None = None) -> State[Any]:
    """Runs the steps of an outcore flow that are out of date. Give a `date` to backfill."""
    logging.getLogger("distributed").setLevel(logging.WARNING)  # Prefect would print it all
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

    scheduled = flow_run.get_scheduled_start_time()
    report = run_file(file, date, False, get_run_logger().info, StepChoice(), attempt, scheduled)
    return Completed() if report.ok else Failed(message=repr(report))


def serve_file(file: FlowFile, options: dict[str, Any]) -> None:
    try:
        schedule = Cron(file.schedule or "", timezone=file.timezone)
    except ValueError as error:
        raise InputError(f"{file.path}: {first_line(error)}") from None
    _end_stale_runs(file)
    # With only a limit, runs would queue up behind a slow one.
    alone = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    batch.serve(
        file.path.stem,
        schedule=schedule,
        global_limit=alone,
        parameters={"path": str(file.path), "options": options},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _end_stale_runs(file: FlowFile) -> None:
    """After a killed `serve`, its run would hold the one slot, and the missed would all start."""
    remedy = "Run `prefect server start`, and set PREFECT_API_URL to its address and /api."
    if not get_current_settings().api.url:  # Prefect would warn, and never run anything
        raise InputError(f"serve needs a Prefect server. {remedy}")
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(f"no Prefect server answers ({first_line(error)}). {remedy}")

        def end(state: State[Any], *kinds: str) -> None:
            due = {"before_": datetime.datetime.now(datetime.UTC)}
            wanted = {"state": {"type": {"any_": kinds}}, "expected_start_time": due}
            flow_name, own_name = ({"name": {"any_": [each]}} for each in (_NAME, file.path.stem))
            while stale := client.read_flow_runs(
                flow_filter=filters.FlowFilter.model_validate(flow_name),
                deployment_filter=filters.DeploymentFilter.model_validate(own_name),
                flow_run_filter=filters.FlowRunFilter.model_validate(wanted),
            ):
                for each in stale:
                    client.set_flow_run_state(each.id, state, force=True)

        end(Cancelled(message="Nothing was serving the flow. Backfill its date."), "SCHEDULED")
        with suppress(OutputError), Ledger(file.path).locked():  # so none is really running
            end(Crashed(message="Its process was killed."), "RUNNING", "PENDING")
