"""Applying a graph's batches again, once its import has run again.

The ledger keeps a copy of each graph's history, since the import replaces the store that has it.
An import from other dates' files starts another history, and leaves this one for its own dates.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from ...chunked import Graph, InputError
from ...chunked.formats import TextOptions
from ..graphs.update import BY_HAND
from ..io import RowDigest
from ._changes import Change
from ._contents import compare_rows
from ._deliveries import FilePart, part_again, read_rows
from ._history import ROLES, AppliedBatch, history_of, is_graph
from ._ledger import Ledger
from ._steps import Step


def remember(importer: Step, ledger: Ledger) -> None:
    """Copy the history of a graph that is up to date with its import."""
    key = history_key(importer)
    ledger.steps.setdefault(importer.name, {})["history"] = key
    _copy_history(importer, key, ledger)


def prepare_import(importer: Step, changed: bool, steps: Sequence[Step], ledger: Ledger) -> None:
    """Refuse an import that would lose an update or repeat one. Otherwise, owe them all.

    `changed` is whether its input may differ from the last one.
    """
    assert importer.out
    key, forgets = history_key(importer), "forget_updates" in importer.permits
    replaced = ledger.steps.get(importer.name, {}).get("history")
    if is_graph(importer.out.path):
        if not replaced and importer.period and not forgets and history_of(importer.out.path):
            raise _loss(importer, "its updates, and nothing says which date's edges they were for")
        _copy_history(importer, replaced or key, ledger)
    if forgets:
        ledger.histories.pop(key, None)
    batches = [AppliedBatch(**each) for each in ledger.histories.get(key, {}).get("batches", ())]
    parts = [_part(batch, importer, steps, batches, ledger) for batch in batches]
    if changed:
        _refuse_included(parts, importer, steps, ledger)
    for each in ledger.histories.keys() & {key, replaced}:
        ledger.histories[each]["owed"] = True


def owed_changes(
    importer: Step, steps: Sequence[Step], ledger: Ledger
) -> Iterator[tuple[Change, Step]]:
    """Each with the step whose options it needs. Apply one before asking for the next."""
    assert importer.out
    store = importer.out.path
    history = history_of(store)
    owed = _owed(history_key(importer), history, ledger)
    for batches in _by_snapshot(owed):
        number, parts = Graph.open(store).snapshot + 1, []
        for batch in batches:
            part = _part(batch, importer, steps, [*history, *owed], ledger)
            parts.append(replace(part, batch=replace(batch, snapshot=number)))
        yield parts, _updaters(batches[-1], importer, steps)[0]


def importer_of(step: Step, steps: Sequence[Step]) -> Step | None:
    """The step that makes the graph which this one reads."""
    store = step.reads["input"].path.resolve()
    importers = (each for each in steps if each.command == "import-graph")
    return next((each for each in importers if each.out and each.out.path.resolve() == store), None)


def history_key(importer: Step) -> str:
    assert importer.out
    return " ".join([importer.out.name, *importer.period])


def _copy_history(importer: Step, key: str, ledger: Ledger) -> None:
    """With all that is still owed to the graph."""
    assert importer.out
    history = history_of(importer.out.path)
    owed = _owed(key, history, ledger)
    batches = [asdict(each) for each in (*history, *owed)]
    ledger.histories[key] = {"batches": batches, "owed": bool(owed)}


def _by_snapshot(batches: Sequence[AppliedBatch]) -> list[list[AppliedBatch]]:
    """In format 1, the oldest snapshot that is left stands for all those before it too."""
    groups: list[list[AppliedBatch]] = []
    for batch in batches:
        last = groups[-1][-1] if groups else None
        follows = last and ROLES.index(last.role) < ROLES.index(batch.role)
        if not (last and follows and last.snapshot == batch.snapshot):
            groups.append([])
        groups[-1].append(batch)
    return groups


def _owed(key: str, history: Sequence[AppliedBatch], ledger: Ledger) -> list[AppliedBatch]:
    kept = ledger.histories.get(key)
    if not kept or not kept["owed"]:
        return []
    done, owed = Counter(replace(each, snapshot=0) for each in history), []
    for batch in (AppliedBatch(**each) for each in kept["batches"]):
        if done[replace(batch, snapshot=0)]:
            done[replace(batch, snapshot=0)] -= 1
        else:
            owed.append(batch)
    return owed


def _updaters(batch: AppliedBatch, importer: Step, steps: Sequence[Step]) -> list[Step]:
    """The steps that could apply a batch, with the one that did, or else the likeliest, first."""
    updates = [s for s in steps if s.command == "update" and importer_of(s, steps) is importer]
    return sorted(
        updates, key=lambda s: (s.name != batch.step, not s.could_name(batch.role, batch.name))
    )


def _part(
    batch: AppliedBatch,
    importer: Step,
    steps: Sequence[Step],
    history: Sequence[AppliedBatch],
    ledger: Ledger,
) -> FilePart:
    assert importer.out
    store, updaters = importer.out.path, _updaters(batch, importer, steps)
    if batch.role == BY_HAND:
        raise _loss(
            importer, f"the update that made snapshot {batch.snapshot}, which was no step's"
        )
    if not updaters:
        raise _loss(importer, f"{batch.name}, which no update step is left to apply")
    graph = Graph.open(store) if is_graph(store) else None
    if part := part_again(batch, updaters[0], graph, history, ledger):
        return part
    raise _loss(importer, f"{batch.name}, which is gone or has changed since it was applied")


def _refuse_included(
    parts: Sequence[FilePart], importer: Step, steps: Sequence[Step], ledger: Ledger
) -> None:
    """A fresh export of all the edges has the insertions already, which would then count twice."""
    assert importer.out
    store, options = importer.out.path, importer.options
    graph = Graph.open(store) if is_graph(store) else None
    asked = options.get("weight") is not None or options.get("duplicates") == "keep"
    if not asked and not (graph and graph.duplicates == "keep"):
        return
    digests: dict[str, RowDigest] = {}
    for part in parts:
        batch, updater = part.batch, _updaters(part.batch, importer, steps)[0]
        if batch.role == "insert" and "allow_repeats" not in updater.permits:
            if not ledger.rows_of(batch.digest):  # an older release applied it
                read_rows(batch, part.file, updater, graph, set(), ledger)
            if rows := ledger.rows_of(batch.digest):
                digests[part.name] = rows
    if not digests:
        return
    base = importer.reads["input"]
    compared = compare_rows(base.path, None, TextOptions.parse(options), list(digests.values()))
    overlaps = dict(zip(digests, compared[1], strict=True)) if compared else {}
    shared = sum(overlap.shared for overlap in overlaps.values())
    most = sum(overlap.most for overlap in overlaps.values())
    for name, overlap in overlaps.items():
        if overlap.repeats or (overlap.shared and 2 * shared >= most):
            raise InputError(
                f"{base.name} has rows of {name}, which would be applied to it again, and the "
                f"graph keeps repeats. If it has all the updates so far, give step {importer.name} "
                "forget-updates = true, and move their files away. To count those rows twice, "
                "give the update step allow-repeats = true."
            )


def _loss(importer: Step, lost: str) -> InputError:
    assert importer.out
    return InputError(
        f"importing {importer.out.name} again loses {lost}. If the new edges need no earlier "
        f"update, give step {importer.name} forget-updates = true."
    )
