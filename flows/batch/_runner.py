"""`run`: a flow's steps in order, on one cluster, each only if it is out of date."""

import datetime
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, Unpack

from ...chunked import InputError, OutcoreError
from ...chunked.errors import listing, naming_disk_errors
from ...clusters.launch import client_kept, list_ended
from ...clusters.monitor import JobListing
from ..spec import WHERE, Names, Option, Options, PathLike, Switch, flow
from ._backfill import latest_date
from ._file import FlowFile
from ._ledger import Ledger, write_durably
from ._record import BatchReport, Status
from ._step_runner import BatchRun, has_work, take
from ._steps import Step, steps_of

# It calls the work, which returns whether the step ran; or, with none, hears that it is blocked.
Attempt = Callable[[Step, Callable[[], bool] | None], bool]


class StepChoice(NamedTuple):
    """The steps that a run is asked for."""

    left_out: frozenset[str] = frozenset()
    forced: frozenset[str] = frozenset()

    @classmethod
    def of(cls, file: FlowFile, only: Any, force: Any) -> "StepChoice":
        commands = {entry.name: entry.command for entry in file.entries}
        taken, forced = (frozenset([n] if isinstance(n, str) else n or ()) for n in (only, force))
        for name in sorted(taken | forced):
            if name not in commands:
                raise InputError(
                    f"{file.path} has no step {name!r}. It has {listing([*commands])}."
                )
            if name in forced and commands[name] == "update":
                raise InputError(
                    f"--force {name}: an update applies each batch once. To apply them all again, "
                    "force the step that imports the graph."
                )
        return cls(frozenset(commands.keys() - taken - forced if taken else ()), forced)


@flow("run the steps of a batch flow that are out of date", reads="flow file", is_job=False)
def run(
    path: PathLike,
    *,
    date: Annotated[
        datetime.date | str | None, Option("for {date} in its paths (default: today)", "YYYY-MM-DD")
    ] = None,
    dry_run: Annotated[bool, Switch("check the file, and say which steps would run")] = False,
    only: Annotated[
        str | Sequence[str] | None,
        Names("take no other step; repeat it for more", "STEP", repeats=True),
    ] = None,
    force: Annotated[
        str | Sequence[str] | None,
        Names("run this step even if it is up to date; repeat it for more", "STEP", repeats=True),
    ] = None,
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
    only : str or list of str, optional
        Take only these steps. They read what the others last wrote.
    force : str or list of str, optional
        Run these steps even if they are up to date.
    say : callable, optional
        It gets a line of text as each step starts, and one for how it went.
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
    return run_file(
        file, _parsed(date) if date else None, dry_run, say, StepChoice.of(file, only, force)
    )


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
    selection: StepChoice,
    attempt: Attempt = lambda step, work: bool(work and work()),
    scheduled: datetime.datetime | None = None,
) -> BatchReport:
    """With no `date`, it is the day that the run was `scheduled` for, or else today."""
    now, began = datetime.datetime.now(datetime.UTC), time.perf_counter()
    day = date or file.date_at(scheduled or now)
    steps, ledger = steps_of(file, day), Ledger(file.path)
    taken = [step for step in steps if step.name not in selection.left_out]
    record = ledger.folder / f"{now:%Y-%m-%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:4]}.json"
    report = BatchReport(file.path, day.isoformat(), now.isoformat(timespec="seconds"), record)

    def this_run() -> BatchRun:
        if date:
            ledger.latest = latest_date(file, date, ledger)
        backfill = bool(date and ledger.latest and report.date < ledger.latest)
        return BatchRun(steps, report.date, backfill, ledger, selection.forced)

    if dry_run:
        ledger.load()
        return replace(report, record=None, finished=True, steps=_foreseen(taken, this_run()))

    def noted(finished: bool = False) -> BatchReport:
        so_far = replace(report, seconds=time.perf_counter() - began, finished=finished)
        write_durably(record, so_far.to_dict())
        return so_far

    with ledger.locked(), ExitStack() as cluster:
        run, connect = this_run(), partial(_connect, taken, cluster)
        entry = JobListing(f"run of {file.path.name}")
        try:
            for step in taken:
                noted()
                work = partial(_work, step, run, connect, say, report)
                say(_attempt(step, report, attempt, work))
        except KeyboardInterrupt:
            noted()
            raise
        if failures := [f"{name}: {error}" for name, error in report.errors.items()]:
            list_ended(entry, taken[0].options.get("cluster"), InputError("\n".join(failures)))
        return noted(finished=True)


def _attempt(step: Step, report: BatchReport, attempt: Attempt, work: Callable[[], bool]) -> str:
    """Returns a line that says how it went."""
    began = time.perf_counter()
    if unmade := [name for name in step.needs if report.steps.get(name) in ("failed", "blocked")]:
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
def _work(
    step: Step,
    run: BatchRun,
    connect: Callable[[], None],
    say: Callable[[str], object],
    report: BatchReport,
) -> bool:
    @cache
    def start() -> None:
        say(f"{step.name}: started")
        connect()

    with _named_in_notices(step.name):
        for each in take(step, run, start):
            reports = report.reports.setdefault(step.name, [])
            if each:
                reports.append(each)
    return step.name in report.reports


@contextmanager
def _named_in_notices(name: str) -> Iterator[None]:
    """Put a step's name on what this thread logs."""
    log, thread = logging.getLogger("outcore"), threading.get_ident()

    def add_name(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            text = record.getMessage().removeprefix("outcore: ")
            record.msg, record.args = f"outcore: {name}: {text}", None
        return True

    log.addFilter(add_name)
    try:
        yield
    finally:
        log.removeFilter(add_name)


def _connect(steps: Sequence[Step], stack: ExitStack) -> None:
    """The cluster starts when a step first needs it, with room for what any step asks."""

    def asked(option: str) -> list[Any]:
        return [step.options.get(option) for step in steps]

    if not any(asked("cluster")):
        device = "cpu" if set(asked("device")) == {"cpu"} else "auto"
        stack.enter_context(client_kept(device, max(filter(None, asked("workers")), default=None)))


def _foreseen(steps: Sequence[Step], run: BatchRun) -> dict[str, Status]:
    found: dict[str, Status] = {}
    for step in steps:
        found[step.name] = "due"
        with suppress(InputError):  # such as an input that is not there yet
            if "due" not in map(found.get, step.needs) and not has_work(step, run):
                found[step.name] = "skipped"
    return found


def _parsed(date: datetime.date | str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date)[:10] if not isinstance(date, str) else date)
    except ValueError:
        raise InputError(f"--date {date} is not a date. Write it like 2026-01-31.") from None
