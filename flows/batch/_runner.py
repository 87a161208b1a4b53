"""`run`: a flow's steps in order, on one cluster, each only if it is out of date."""

import datetime
import logging
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Unpack

from ...chunked import InputError, OutcoreError
from ...chunked.errors import naming_disk_errors
from ...clusters.launch import client_kept
from ..spec import WHERE, Option, Options, PathLike, Switch, flow
from ._backfill import latest_date
from ._file import FlowFile
from ._ledger import Ledger, write_durably
from ._record import BatchReport, Status
from ._step_runner import BatchRun, has_work, take
from ._steps import Step, steps_of

# It calls the work, which returns whether the step ran; or, with none, hears that it is blocked.
Attempt = Callable[[Step, Callable[[], bool] | None], bool]


@flow("run the steps of a batch flow that are out of date", reads="flow file", is_job=False)
def run(
    path: PathLike,
    *,
    date: Annotated[
        datetime.date | str | None, Option("for {date} in its paths (default: today)", "YYYY-MM-DD")
    ] = None,
    dry_run: Annotated[bool, Switch("check the file, and say which steps would run")] = False,
    say: Callable[[str], object] = lambda line: None,
    **options: Unpack[Options],
) -> BatchReport:
    """Run the steps of a batch flow that are out of date.

    Parameters
    ----------
    path : path
        A TOML file. Each of its `steps` has a command to `run`, an `input`, an `out` and that
        command's flags. Its paths are relative to the file.
    date : datetime.date or str, optional
        What `{date}` in a path stands for. By default, today.
    dry_run : bool, default=False
        Only check the file, and say which steps are due.
    say : callable, optional
        It gets a line of text for each step.
    **options
        Where to run, such as `device`, `cluster` and `memory`, in place of what the file says. See
        `flows.Options`.

    Returns
    -------
    BatchReport
        Each step's status. A step that fails raises nothing, so check `ok`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from outcore import flows
    >>> keys = flows.export([3, 1, 2], "keys.npy")
    >>> _ = Path("nightly.toml").write_text('''
    ... [steps.order]
    ... run = "sort"
    ... input = "keys.npy"
    ... out = "sorted.npy"
    ... ''')
    >>> flows.run("nightly.toml").steps
    {'order': 'ran'}
    >>> flows.run("nightly.toml").steps
    {'order': 'skipped'}
    """
    file = read_flow(path, options)
    return run_file(file, _parsed(date) if date else None, dry_run, say)


def read_flow(path: PathLike, options: Options) -> FlowFile:
    if others := options.keys() - {*WHERE, "progress"}:
        raise TypeError(f"{min(others)!r} is an option of a step. Put it in the flow's file.")
    with naming_disk_errors():
        return FlowFile.read(path, options)


@naming_disk_errors()
def run_file(
    file: FlowFile,
    date: datetime.date | None,
    dry_run: bool,
    say: Callable[[str], object],
    attempt: Attempt = lambda step, work: bool(work and work()),
    scheduled: datetime.datetime | None = None,
) -> BatchReport:
    """With no `date`, it is the day that the run was `scheduled` for, or else today."""
    now, began = datetime.datetime.now(datetime.UTC), time.perf_counter()
    day = date or file.date_at(scheduled or now)
    steps, ledger = steps_of(file, day), Ledger(file.path)
    record = ledger.folder / f"{now:%Y-%m-%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:4]}.json"
    report = BatchReport(file.path, day.isoformat(), now.isoformat(timespec="seconds"), record)

    def this_run() -> BatchRun:
        if date:
            ledger.latest = latest_date(file, date, ledger)
        backfill = bool(date and ledger.latest and report.date < ledger.latest)
        return BatchRun(steps, report.date, backfill, ledger)

    if dry_run:
        ledger.load()
        return replace(report, record=None, finished=True, steps=_foreseen(this_run()))

    def noted(finished: bool = False) -> BatchReport:
        so_far = replace(report, seconds=time.perf_counter() - began, finished=finished)
        write_durably(record, so_far.to_dict())
        return so_far

    with ledger.locked(), ExitStack() as cluster:
        run, connect = this_run(), partial(_connect, steps, cluster)
        try:
            for step in steps:
                noted()
                say(_attempt(step, report, attempt, partial(_work, step, run, connect, report)))
        except KeyboardInterrupt:
            noted()
            raise
        return noted(finished=True)


def _attempt(step: Step, report: BatchReport, attempt: Attempt, work: Callable[[], bool]) -> str:
    """Returns a line that says how it went."""
    began = time.perf_counter()
    if unmade := [name for name in step.needs if report.steps[name] in ("failed", "blocked")]:
        attempt(step, None)
        report.steps[step.name] = "blocked"
        return f"{step.name}: blocked by {', '.join(unmade)}"
    try:
        ran = attempt(step, work)
    except Exception as error:
        if not (foreseen := isinstance(error, OutcoreError)):
            logging.getLogger("outcore").exception("outcore: step %s failed", step.name)
        lines = str(error) if foreseen else repr(error), *getattr(error, "__notes__", ())
        report.steps[step.name], report.errors[step.name] = "failed", " ".join(lines)
        return f"{step.name}: failed: {report.errors[step.name]}"
    report.steps[step.name] = "ran" if ran else "skipped"
    if not ran:
        return f"{step.name}: skipped"
    resumed = any(each.units_resumed for each in report.reports.get(step.name, ()))
    ran = "resumed, and ran" if resumed else "ran"
    return f"{step.name}: {ran} in {time.perf_counter() - began:.1f} s"


@naming_disk_errors()
def _work(step: Step, run: BatchRun, connect: Callable[[], None], report: BatchReport) -> bool:
    for each in take(step, run, connect):
        report.reports.setdefault(step.name, []).append(each)
    return step.name in report.reports


def _connect(steps: Sequence[Step], stack: ExitStack) -> None:
    """The cluster starts when a step first needs it, with room for what any step asks."""

    def asked(option: str) -> list[Any]:
        return [step.options.get(option) for step in steps]

    if not any(asked("cluster")):
        device = "cpu" if set(asked("device")) == {"cpu"} else "auto"
        stack.enter_context(client_kept(device, max(filter(None, asked("workers")), default=None)))


def _foreseen(run: BatchRun) -> dict[str, Status]:
    found: dict[str, Status] = {}
    for step in run.steps:
        found[step.name] = "due"
        with suppress(InputError):  # such as an input that is not there yet
            if all(found[name] == "skipped" for name in step.needs) and not has_work(step, run):
                found[step.name] = "skipped"
    return found


def _parsed(date: datetime.date | str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date)[:10] if not isinstance(date, str) else date)
    except ValueError:
        raise InputError(f"--date {date} is not a date. Write it like 2026-01-31.") from None
