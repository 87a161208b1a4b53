"""Taking one step: the call of its flow, and what the ledger learns from it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ... import flows
from ...chunked import InputError, OutputError
from ...chunked.formats import bytes_at, portable_identity
from ...chunked.fs import OWN, is_zarr
from ...clusters.launch import list_running
from ...clusters.monitor import JobListing
from ..core import Report
from ._backfill import as_of, note_snapshot, refuse_rewriting
from ._changes import Change, apply, new_changes
from ._file import PYTHON
from ._freshness import is_due, origin_of, recipe_of
from ._ledger import Ledger
from ._python import call_function
from ._replay import history_key, importer_of, owed_changes, prepare_import, remember
from ._steps import Step, StepPath


@dataclass(frozen=True)
class BatchRun:
    """What the steps of one run share."""

    steps: Sequence[Step]
    date: str
    backfill: bool  # whether the flow has run for a later date
    ledger: Ledger
    forced: Collection[str] = ()  # steps that run even if they are up to date


def has_work(step: Step, run: BatchRun) -> bool:
    if step.command == "update":
        return next(_changes(step, run), None) is not None
    return _is_due(as_of(step, run.date, run.ledger) if run.backfill else step, run)


def take(step: Step, run: BatchRun, connect: Callable[[], None]) -> Iterator[Report | None]:
    """Yields for each call that it makes, with a flow's report: never, if it is up to date."""
    ledger = run.ledger
    if run.backfill:
        step = as_of(step, run.date, ledger)

    def begin() -> None:
        connect()
        if not run.backfill:
            ledger.latest = run.date

    if step.command == "update":
        for change, owner in _changes(step, run):
            begin()
            yield apply(change, owner, ledger)
        if importer := importer_of(step, run.steps):
            remember(importer, ledger)
    elif not _is_due(step, run):
        pass
    elif step.out is None:
        begin()
        outcome = _flow(step)(str(step.reads["input"].path), **step.options)
        ledger.steps[step.name] = {"recipe": recipe_of(step)}  # as it has left its input
        yield getattr(outcome, "report", outcome)
    else:
        yield _write(step, step.out, run, begin)
    if not run.backfill and "input" in step.reads:
        note_snapshot(step.reads["input"].path, run.date, ledger)
    if ledger.changed:
        ledger.save()


def _is_due(step: Step, run: BatchRun) -> bool:
    """A backfill does not put an earlier date's result where the latest is."""
    if run.backfill and step.latest and step.out and step.out.path.exists():
        return False
    return step.name in run.forced or is_due(step, run.ledger)


def _changes(step: Step, run: BatchRun) -> Iterator[tuple[Change, Step]]:
    """What a new import is owed, and then what is new. Each has the step whose options it needs."""
    if importer := importer_of(step, run.steps):
        yield from owed_changes(importer, run.steps, run.ledger)
    for change in new_changes(step, run.date, run.ledger):
        yield change, step


def _write(step: Step, place: StepPath, run: BatchRun, begin: Callable[[], None]) -> Report | None:
    ledger, out, name = run.ledger, place.path, place.name
    if not step.options.get("overwrite") and not _may_replace(place, ledger):
        raise OutputError(
            f"{out} exists, and this flow did not write it. Move it, or give the step "
            "overwrite = true."
        )
    origin, before, own = origin_of(step, ledger), dict(ledger.outputs), {"out": name}
    if run.backfill:
        refuse_rewriting(step, origin["contents"], ledger)
    if step.command == "import-graph":
        changed = (before.get(name) or {}).get("contents") != origin["contents"]
        prepare_import(step, changed, run.steps, ledger)
        own["history"] = history_key(step)
    begin()
    ledger.outputs[name] = None  # first, since a kill may come just after the commit
    ledger.save()
    try:
        last = ledger.path_of(ledger.steps.get(step.name, {}).get("out", name))
        report = _call(step, f"{out}/" if step.slash else str(out), last)
    except Exception:
        ledger.outputs = before
        ledger.save()
        raise
    ledger.outputs[name] = {**origin, "identity": portable_identity(out), "bytes": _file_bytes(out)}
    ledger.steps[step.name] = own
    return report


def _may_replace(place: StepPath, ledger: Ledger) -> bool:
    """A copy of a file has another time, so its size must do. A store has an id."""
    if (present := portable_identity(place.path)) is None:
        return True
    if (made := ledger.outputs.get(place.name, {})) is None:
        return True
    size = _file_bytes(place.path)
    return made.get("identity") == present or (size is not None and made.get("bytes") == size)


def _file_bytes(path: Path) -> int | None:
    return None if is_zarr(path) else bytes_at(path)


def _call(step: Step, out: str, last: Path) -> Report | None:
    if step.command == PYTHON:
        listing = JobListing(f"step {step.name}")
        listing.timeline.complete = True
        with (
            list_running(listing, step.options.get("cluster")),
            listing.timeline.stage(step.options["call"]),
        ):
            return call_function(step)
    reads = {key: str(place.path) for key, place in step.reads.items()}
    own = {**step.options, "overwrite": OWN, "durable": True}
    if step.snapshot is not None:
        own["snapshot"] = step.snapshot
    call = partial(_flow(step), reads.pop("input"), out, **reads, **own)
    if step.warm and last.exists():
        with suppress(InputError):  # it may not suit the step now; any other fault comes again
            return call(start=str(last)).report
    return call().report


def _flow(step: Step) -> Any:
    return getattr(flows, step.command.replace("-", "_"))
