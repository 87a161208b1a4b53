"""Which rows of a delivered file are new to the graph.

A file that has been renamed has none, and one that has grown has only its last. Where rows could
be a redelivery and could be real repeats, and that changes the graph, the step stops.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...chunked import Graph, InputError
from ...chunked.formats import TextOptions
from ..io import Overlap
from ._contents import compare_rows, digest_of, starts_with
from ._history import AppliedBatch
from ._ledger import Ledger
from ._steps import Step

_OPPOSITE = {"insert": ("delete", "retract"), "delete": ("insert",), "retract": ("insert",)}
_COUNTED = "insert", "retract"  # the roles in which a row that comes twice counts twice


@dataclass(frozen=True)
class FilePart:
    """What an update is to take of a file."""

    batch: AppliedBatch
    file: Path
    name: str  # the file's, which may have changed since the batch was first applied
    rows: slice  # counted from the file's end, where no header can shift them


def is_applied(batch: AppliedBatch, history: Sequence[AppliedBatch], ledger: Ledger) -> bool:
    return batch.digest in _last_digests(batch, history, ledger)


def new_part(
    batch: AppliedBatch,
    file: Path,
    step: Step,
    graph: Graph,
    history: Sequence[AppliedBatch],
    ledger: Ledger,
) -> FilePart | None:
    """None if the graph has all its rows already."""
    if batch.role == "vertices":  # a vertex that is declared twice is still one
        return FilePart(batch, file, batch.name, slice(None))
    earlier = [each for each in history if each.role == batch.role]
    last = _last_digests(batch, history, ledger)
    rows, overlaps = read_rows(batch, file, step, graph, {e.digest for e in earlier} | last, ledger)
    if rows == 0:  # all quiet days are alike
        return FilePart(batch, file, batch.name, slice(None))
    same = {batch.digest} | {
        digest
        for digest, each in overlaps.items()
        if each.leading and _rows(digest, ledger) == rows
    }
    insisting = "allow_repeats" in step.permits

    for original in reversed([each for each in earlier if each.digest in same]):
        if original.digest in last or (
            not insisting and _is_renamed(original, batch, history, ledger)
        ):
            ledger.renamed[f"{batch.role} {batch.name}"] = [batch.digest, original.digest]
            return None

    filled = (digest for digest in sorted(last) if _rows(digest, ledger) != 0)
    grown = next((digest for digest in filled if _has_grown(file, digest, overlaps)), None)
    start = _rows(grown, ledger) if grown else None
    if rows is not None and start is not None:
        _refuse_late(batch, step, history)
        taken = slice(start - rows, None) if start < rows else slice(0)
        return FilePart(replace(batch, start=start), file, batch.name, taken)

    if batch.role in _COUNTED and graph.duplicates == "keep" and not insisting:
        for each in reversed(earlier):
            overlap = overlaps.get(each.digest, Overlap())
            rewritten = each.digest in last and overlap.shared
            if each.digest in (batch.digest, grown) or overlap.repeats or rewritten:
                raise _repeated(batch, each.name)
        if starts_with(file, {each.digest for each in earlier} - overlaps.keys()):
            raise _repeated(batch, "an earlier file")
    _refuse_late(batch, step, history)
    return FilePart(batch, file, batch.name, slice(None))


def refuse_parts_cut_anew(
    files: Sequence[tuple[AppliedBatch, Path]],
    step: Step,
    graph: Graph,
    history: Sequence[AppliedBatch],
    ledger: Ledger,
) -> None:
    """Judge a run's new files together, since each may be too small a part to show what it is."""
    if graph.duplicates == "keep" and "allow_repeats" not in step.permits:
        for role in _COUNTED:
            if len(own := [(batch, file) for batch, file in files if batch.role == role]) > 1:
                _refuse_parts(own, step, graph, history, ledger)


def _refuse_parts(
    files: Sequence[tuple[AppliedBatch, Path]],
    step: Step,
    graph: Graph,
    history: Sequence[AppliedBatch],
    ledger: Ledger,
) -> None:
    first = files[0][0]
    names = {e.digest: e.name for e in history if (e.role, e.date) == (first.role, first.date)}
    if not names:
        return
    parts = defaultdict[str, list[tuple[AppliedBatch, Overlap]]](list)
    for batch, file in files:
        _, overlaps = read_rows(batch, file, step, graph, set(names), ledger)
        if not any(each.leading for each in overlaps.values()):  # it is not renamed, nor grown
            for digest, overlap in overlaps.items():
                if overlap.most:
                    parts[digest].append((batch, overlap))
    for digest, found in parts.items():
        if Overlap.of_parts([overlap for _, overlap in found]).repeats:
            raise _repeated(next(batch for batch, each in found if each.shared), names[digest])


def digest_earlier_rows(
    step: Step, graph: Graph, history: Sequence[AppliedBatch], ledger: Ledger
) -> None:
    """Of the batches that an older release applied, while their files are still as they were."""
    for batch in history:
        if (
            batch.step
            or not step.could_name(batch.role, batch.name)
            or ledger.rows_of(batch.digest)
        ):
            continue
        file = ledger.path_of(batch.name)
        if file.exists() and digest_of(file, batch.name, ledger) == batch.digest:
            read_rows(batch, file, step, graph, set(), ledger)


def _repeated(batch: AppliedBatch, earlier: str) -> InputError:
    return InputError(
        f"{batch.name} has rows that the graph took in from {earlier}, and the graph keeps "
        "repeats. Deliver only the new rows or, to count these again, give the step "
        "allow-repeats = true."
    )


def _last_digests(batch: AppliedBatch, history: Sequence[AppliedBatch], ledger: Ledger) -> set[str]:
    """Of what the graph last took in under this name, or has in a file that now has the name."""
    earlier = [each for each in history if each.role == batch.role]
    digests = {each.digest for each in [e for e in earlier if e.name == batch.name][-1:]}
    own, original = ledger.renamed.get(f"{batch.role} {batch.name}", ("", ""))
    if any(each.digest == original for each in earlier):
        digests.add(own)
    return digests


def read_rows(
    batch: AppliedBatch,
    file: Path,
    step: Step,
    graph: Graph | None,
    digests: set[str],
    ledger: Ledger,
) -> tuple[int | None, dict[str, Overlap]]:
    """How many rows a file has, and what it has of the earlier files with these digests."""
    known = {digest: rows for digest in digests if (rows := ledger.rows_of(digest))}
    compared = compare_rows(file, graph, TextOptions.parse(step.options), list(known.values()))
    if compared is None:
        return None, {}
    own, overlaps = compared
    ledger.note_rows(batch.digest, own)
    return own.rows, dict(zip(known, overlaps, strict=True))


def _rows(digest: str, ledger: Ledger) -> int | None:
    known = ledger.rows_of(digest)
    return known.rows if known else None


def _has_grown(file: Path, digest: str, overlaps: dict[str, Overlap]) -> bool:
    """Its bytes tell where its rows cannot: they were never digested, or a type has changed."""
    return (digest in overlaps and overlaps[digest].leading) or starts_with(file, {digest})


def _is_renamed(
    original: AppliedBatch, batch: AppliedBatch, history: Sequence[AppliedBatch], ledger: Ledger
) -> bool:
    """Whether a file with the same rows is that same delivery, and not one more like it."""
    if original.date != batch.date:
        return False
    for name in _names_of(original, history, ledger):
        path = ledger.path_of(name)
        held = {original.digest, *ledger.renamed.get(f"{batch.role} {name}", ())}
        if name != batch.name and path.exists() and digest_of(path, name, ledger) in held:
            return False
    opposite = (each for each in history if each.role in _OPPOSITE[batch.role])
    undoing = next((each for each in opposite if each.snapshot > original.snapshot), None)
    if undoing and not batch.date:
        raise InputError(
            f"{batch.name} may be {original.name} under a new name, or may {batch.role} the same "
            f"edges again after {undoing.name}. Remove it or, to apply it, give the step "
            "allow-repeats = true."
        )
    logging.getLogger("outcore").warning(
        "outcore: %s is %s under a new name, so it is not applied again.", batch.name, original.name
    )
    return True


def _names_of(batch: AppliedBatch, history: Sequence[AppliedBatch], ledger: Ledger) -> list[str]:
    """Its name, and those that its file has been given since."""
    names = [batch.name]
    for name in names:  # which grows: a file may be renamed, grow, and be renamed again
        versions = {each.digest for each in history if each.name == name}
        for key, (_, original) in ledger.renamed.items():
            if original in versions and (later := key.split(" ", 1)[1]) not in names:
                names.append(later)
    return names


def _refuse_late(batch: AppliedBatch, step: Step, history: Sequence[AppliedBatch]) -> None:
    """Insertions may be applied in any order, and so may deletions, but not the two together."""
    if not batch.date or "allow_late" in step.permits:
        return
    for each in history:
        if each.role in _OPPOSITE[batch.role] and each.date and each.date > batch.date:
            raise InputError(
                f"{batch.name} belongs before {each.name}, which is applied already, and could "
                "undo it. To apply it now, give the step allow-late = true."
            )


def part_again(
    batch: AppliedBatch,
    step: Step,
    graph: Graph | None,
    history: Sequence[AppliedBatch],
    ledger: Ledger,
) -> FilePart | None:
    """The rows that a batch had, if its file still has them, under any name."""
    for name in _names_of(batch, history, ledger):
        if not (file := ledger.path_of(name)).exists():
            continue
        present = replace(batch, digest=digest_of(file, name, ledger))
        if present.digest == batch.digest and not batch.start:
            return FilePart(batch, file, name, slice(None))
        rows, overlaps = read_rows(present, file, step, graph, {batch.digest}, ledger)
        stop = _rows(batch.digest, ledger)
        if rows is None or stop is None:
            continue
        if present.digest == batch.digest or _has_grown(file, batch.digest, overlaps):
            taken = slice(batch.start - rows, stop - rows or None)
            return FilePart(batch, file, name, taken if batch.start < stop else slice(0))
    return None
