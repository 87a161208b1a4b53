"""An `update` step: each file that it names is a batch, and each batch is applied once."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ...chunked import Graph, InputError
from ...chunked.formats import identity, is_glob, matches, natural, parts_of, top_of
from ...chunked.fs import is_zarr
from ..core import Report
from ..graphs.update import Delivery, update, update_once
from ..spec import spec_of
from ._contents import digest_of
from ._deliveries import FilePart, digest_earlier_rows, is_applied, new_part, refuse_parts_cut_anew
from ._history import ROLES, AppliedBatch, history_of, listed
from ._ledger import Ledger
from ._steps import Step, StepPath

Change = Sequence[FilePart]  # one snapshot's worth


def new_changes(step: Step, date: str, ledger: Ledger) -> Iterator[Change]:
    """Each is judged against the graph as it then is, so apply one before asking for the next."""
    if not (store := step.reads["input"].path).exists():
        raise InputError(f"{store} does not exist. Make it with import-graph.")
    graph, history = Graph.open(store), history_of(store)
    digest_earlier_rows(step, graph, history, ledger)
    pending = _pending(step, date, history, ledger)
    refuse_parts_cut_anew([*chain.from_iterable(pending)], step, graph, history, ledger)
    for files in pending:
        number, parts = graph.snapshot + 1, []
        for batch, file in files:
            batch = replace(batch, snapshot=number)
            so_far = [*history, *(each.batch for each in parts)]
            if part := new_part(batch, file, step, graph, so_far, ledger):
                parts.append(part)
        if parts:
            yield parts
            graph, history = Graph.open(store), history_of(store)


def apply(change: Change, step: Step, ledger: Ledger) -> Report:
    """With the options of `step`, as the snapshot that the change's batches name."""
    files = {part.batch.role: part.file for part in change}
    digested = {part.file: ledger.digests[part.name]["identity"] for part in change}

    def confirm() -> None:
        for file, before in digested.items():
            if identity(file) != before:
                raise InputError(f"{file} changed while it was being read. Run this again.")

    batches = [part.batch for part in change]
    rows = {part.batch.role: part.rows for part in change}
    delivery = Delivery(batches[0].snapshot, listed(batches), confirm, rows)
    inputs = {role: files.get(role) for role in ROLES}
    arguments = spec_of(update).checked(str(step.reads["input"].path), **step.options, **inputs)
    result = update_once(**arguments, delivery=delivery)
    assert result.report
    return result.report


def _pending(
    step: Step, date: str, history: Sequence[AppliedBatch], ledger: Ledger
) -> list[list[tuple[AppliedBatch, Path]]]:
    """In order of what the wildcards stand for and, where that is equal, with deletions first."""
    turns = defaultdict[str, list[list[tuple[AppliedBatch, Path]]]](list)
    for role in filter(step.reads.__contains__, ROLES):
        place = step.reads[role]
        day = date if place.dated else None
        for file, turn in _batches_at(place).items():
            name = place.name_of(file)
            batch = AppliedBatch(0, role, name, digest_of(file, name, ledger), 0, day, step.name)
            if not is_applied(batch, history, ledger):
                changes = turns[turn]
                # A retraction is an update of its own, since it may undo this turn's insertions.
                if not changes or role in (changes[-1][-1][0].role, "retract"):
                    changes.append([])
                changes[-1].append((batch, file))
    return [each for turn in sorted(turns, key=lambda t: natural(Path(t))) for each in turns[turn]]


def _batches_at(place: StepPath) -> dict[Path, str]:
    """Each file, with its turn. A folder's files share one, and so do all of a date's."""
    if not is_glob(pattern := place.path) and not pattern.exists():
        raise InputError(f"{pattern} does not exist. Check the path.")
    found = {}
    for match in sorted(matches(pattern), key=natural) if is_glob(pattern) else [pattern]:
        turn = "" if place.dated or match == pattern else _wild_part(pattern, match)
        found |= dict.fromkeys([match] if is_zarr(match) else parts_of(match), turn)
    links = {file for file in found if os.path.islink(str(file))}  # such as latest.csv
    real = {file.resolve() for file in found.keys() - links}
    return {f: turn for f, turn in found.items() if f not in links or f.resolve() not in real}


def _wild_part(pattern: Path, match: Path) -> str:
    """`7`, for `add/day-7.csv` as `add/day-*.csv`."""
    top = top_of(pattern)
    wanted, name = (each.relative_to(top).as_posix() for each in (pattern, match))
    before, *_, after = re.split(r"[*?[\]]", wanted)
    return name.removeprefix(before).removesuffix(after)
