"""A run for an earlier date than the flow has reached must not use what came after that date."""

import datetime
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ...chunked import InputError
from ...chunked.formats import portable_identity
from ...chunked.fs import is_remote
from ...chunked.stores.graph import choose, numbers_in
from ._contents import digest_of
from ._file import PYTHON, FlowFile
from ._history import AppliedBatch, history_of, is_graph
from ._ledger import Ledger
from ._steps import Step, StepPath, place_of


def latest_date(file: FlowFile, date: datetime.date, ledger: Ledger) -> str | None:
    """That the flow has run for. An older release's ledger shows it only in its outputs' names."""
    if ledger.latest or not ledger.outputs:
        return ledger.latest
    outs = [each.options["out"] for each in file.entries if "{date" in each.options.get("out", "")]

    def names_on(day: datetime.date) -> set[str]:
        return {place_of(out, file.path.parent, day).name for out in outs}

    others = ledger.outputs.keys() - names_on(date)
    later = (date + datetime.timedelta(days) for days in range(366, 0, -1))
    return next((day.isoformat() for day in later if names_on(day) & others), None)


def note_snapshot(store: Path, date: str, ledger: Ledger) -> None:
    """How far a graph had come on this date, which is the flow's latest."""
    if is_graph(store):
        ledger.snapshots.setdefault(str(portable_identity(store)), {})[date] = choose(store, None)


def as_of(step: Step, date: str, ledger: Ledger) -> Step:
    """The step, with the snapshot that its graph had on this date."""
    if step.command != PYTHON:
        return _at_snapshot(step, step.reads["input"], date, ledger)
    for place in step.reads.values():
        if _at_snapshot(step, place, date, ledger).snapshot not in (None, _newest(place)):
            raise InputError(
                f"{place.name} has changed since {date}, and a function would read it as it is "
                "now. Export it to a path with {date} in an earlier step, and read that."
            )
    return step


def _newest(place: StepPath) -> int | None:
    return choose(place.path, None) if is_graph(place.path) else None


def _at_snapshot(step: Step, graph: StepPath, date: str, ledger: Ledger) -> Step:
    if not step.dated or graph.dated or "snapshot" in step.options or not is_graph(graph.path):
        return step
    seen = ledger.snapshots.get(str(portable_identity(graph.path)), {})
    history, numbers = history_of(graph.path), numbers_in(graph.path)
    dated = (each.snapshot for each in history if each.date and each.date <= date)
    first = max([0, *dated, *(number for day, number in seen.items() if day <= date)])
    after = next((each for each in history if each.snapshot > first), None)
    stop = after.snapshot if after else numbers[-1] + 1
    fitting = [number for number in numbers if first <= number < stop]  # a compaction fits too

    def is_later(batch: AppliedBatch) -> bool:
        return batch.date > date if batch.date else batch.snapshot > seen.get(date, first)

    # Where the flow missed the date, only a file's own time says that its changes came later.
    undated = takewhile(lambda each: not each.date, (e for e in history if e.snapshot > first))
    unsure = (each for each in undated if not _written_after(each, date, ledger))
    doubtful = None if date in seen else next(unsure, None)

    if any(is_later(each) for each in history if each.snapshot <= first):
        cause = "that date's changes were applied after later ones"
    elif doubtful:
        cause = (
            f"nothing says whether snapshot {doubtful.snapshot} came before that date or after it"
        )
    elif not fitting:
        cause = f"snapshot {first} has been removed"
    else:
        return replace(step, snapshot=seen[date] if seen.get(date) in fitting else fitting[-1])
    raise InputError(
        f"{graph.name} has no snapshot for {date}: {cause}. To use another, give the step "
        "snapshot = N."
    )


def _written_after(batch: AppliedBatch, date: str, ledger: Ledger) -> bool:
    """Whether its file is as it was applied, and was written after that day, in any time zone."""
    file = ledger.path_of(batch.name)
    if not batch.step or is_remote(file) or not file.is_file():
        return False
    written = datetime.datetime.fromtimestamp(file.stat().st_mtime, datetime.UTC)
    earliest = (written - datetime.timedelta(hours=12)).date().isoformat()
    return earliest > date and digest_of(file, batch.name, ledger) == batch.digest


def refuse_rewriting(step: Step, contents: dict[str, str | None], ledger: Ledger) -> None:
    """An earlier date's output stays, if an input that is the same for all dates has changed."""
    if not (step.out and step.out.dated and step.out.path.exists()):
        return
    if made := ledger.outputs.get(step.out.name):
        for key in step.undated:
            if made.get("contents", {}).get(key) != contents[key]:
                raise InputError(
                    f"{step.reads[key].name} is not known to be as it was when {step.out.name} was "
                    "made. To make that again from the present input, remove it first."
                )
