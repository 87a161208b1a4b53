"""Applying a graph's batches again, once its import has run again.

The ledger keeps a copy of each graph's history, since the import replaces the store that has it.
An import from other dates' files starts another history, and leaves this one for its own dates.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from fnmatch import fnmatch
from itertools import groupby

from ...chunked import Graph, InputError
from ..graphs.updating._flow import BY_HAND
from ._changes import Change
from ._deliveries import Part, part_again
from ._history import Batch, history_of, is_graph
from ._ledger import Ledger
from ._steps import Step


def remember(importer: Step, ledger: Ledger) -> None:
    """Copy the history of the graph that this step made last, with all that is still owed to it."""
    if importer.out and is_graph(importer.out.path):
        key = ledger.steps.get(importer.name, {}).get("history", history_key(importer))
        history = history_of(importer.out.path)
        owed = _owed(key, history, ledger)
        batches = [asdict(each) for each in (*history, *owed)]
        ledger.histories[key] = {"batches": batches, "owed": bool(owed)}


def prepare_import(importer: Step, steps: Sequence[Step], ledger: Ledger) -> None:
    """Refuse an import that would lose an update. Otherwise, owe them all to the new graph."""
    remember(importer, ledger)
    key = history_key(importer)
    if "forget_updates" in importer.permits:
        ledger.histories.pop(key, None)
    if key in ledger.histories:
        batches = [Batch(**each) for each in ledger.histories[key]["batches"]]
        for batch in batches:
            _part(batch, importer, steps, batches, ledger)
        ledger.histories[key]["owed"] = bool(batches)


def owed_changes(
    importer: Step, steps: Sequence[Step], ledger: Ledger
) -> Iterator[tuple[Change, Step]]:
    """Each with the step whose options it needs. Apply one before asking for the next."""
    assert importer.out
    store, key = importer.out.path, history_key(importer)
    history = history_of(store)
    owed = _owed(key, history, ledger)
    for _, batches in groupby(owed, lambda batch: batch.snapshot):
        number, parts = Graph.open(store).snapshot + 1, []
        for batch in batches:
            part = _part(batch, importer, steps, [*history, *owed], ledger)
            parts.append(replace(part, batch=replace(batch, snapshot=number)))
        yield parts, _updaters(parts[0].batch, importer, steps)[0]


def importer_of(step: Step, steps: Sequence[Step]) -> Step | None:
    """The step that makes the graph which this one reads."""
    store = step.reads["input"].path.resolve()
    importers = (each for each in steps if each.command == "import-graph")
    return next((each for each in importers if each.out and each.out.path.resolve() == store), None)


def history_key(importer: Step) -> str:
    assert importer.out
    return " ".join([importer.out.name, *importer.period])


def _owed(key: str, history: Sequence[Batch], ledger: Ledger) -> list[Batch]:
    kept = ledger.histories.get(key)
    if not kept or not kept["owed"]:
        return []
    done, owed = Counter(replace(each, snapshot=0) for each in history), []
    for batch in (Batch(**each) for each in kept["batches"]):
        if done[replace(batch, snapshot=0)]:
            done[replace(batch, snapshot=0)] -= 1
        else:
            owed.append(batch)
    return owed


def _updaters(batch: Batch, importer: Step, steps: Sequence[Step]) -> list[Step]:
    """The steps that could apply a batch, with the one that did, or else the likeliest, first."""
    updates = [s for s in steps if s.command == "update" and importer_of(s, steps) is importer]
    return sorted(updates, key=lambda s: (s.name != batch.step, not _could_name(s, batch)))


def _could_name(step: Step, batch: Batch) -> bool:
    """Whether the step's path for that role is the batch's, but for wildcards and dates."""
    place = step.reads.get(batch.role)
    return bool(place and fnmatch(batch.name, re.sub(r"\d+", "*", place.name) + "*"))


def _part(
    batch: Batch, importer: Step, steps: Sequence[Step], history: Sequence[Batch], ledger: Ledger
) -> Part:
    assert importer.out
    store, updaters = importer.out.path, _updaters(batch, importer, steps)
    if batch.role == BY_HAND:
        lost = f"the update that made its snapshot {batch.snapshot}, which was no step's"
    elif not updaters:
        lost = f"{batch.name}, which no update step is left to apply"
    elif part := part_again(
        batch, updaters[0], Graph.open(store) if is_graph(store) else None, history, ledger
    ):
        return part
    else:
        lost = f"{batch.name}, which is gone or has changed since it was applied"
    raise InputError(
        f"importing {importer.out.name} again loses {lost}. Restore that or, if the new edges "
        f"need no earlier update, give step {importer.name} forget-updates = true."
    )
