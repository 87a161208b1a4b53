"""What a graph has taken in, and in what order.

Each snapshot lists all the batches up to itself, so the list cannot disagree with the edges.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...chunked.arrays import intact
from ...chunked.fs import is_zarr
from ...chunked.stores.graph import Snapshot, choose, folder_of, numbers_in
from ..graphs.update import BY_HAND

ROLES = "delete", "vertices", "insert", "retract"  # in the order that a step applies them


@dataclass(frozen=True)
class AppliedBatch:
    """A file that an `update` step applied, or an update that no step made."""

    snapshot: int
    role: str  # one of ROLES, or BY_HAND
    name: str = ""
    digest: str = ""  # of the whole file
    start: int = 0  # the first row that was taken: a file that has grown gives only the new ones
    date: str | None = None  # where its path has {date}
    step: str | None = None


def is_graph(path: Path) -> bool:
    return (path / "snapshots").is_dir() and is_zarr(path)


def history_of(store: Path) -> list[AppliedBatch]:
    """Oldest first."""
    folder = folder_of(store, choose(store, None))
    batches = Snapshot.read(folder).batches
    with intact(folder):
        numbered = [_parsed(key, value) for key, value in batches.items() if key[0].isdigit()]
    numbered.sort(key=lambda batch: batch.snapshot)
    older = list(_of_format_1(store))
    if numbered:  # they came first, even if the oldest snapshot that is left came later
        last = numbered[0].snapshot - 1
        older = [replace(batch, snapshot=min(batch.snapshot, last)) for batch in older]
    return older + numbered


def listed(batches: Iterable[AppliedBatch]) -> dict[str, str]:
    """As a snapshot's `batches` has them."""
    return {
        f"{each.snapshot} {each.role} {each.name}": (
            f"{each.digest} {each.start} {each.date or '-'} {each.step or ''}"
        )
        for each in batches
    }


def _parsed(key: str, value: str) -> AppliedBatch:
    number, role, *name = key.split(" ", 2)
    if role == BY_HAND:
        return AppliedBatch(int(number), role)
    digest, start, date, step = value.split(" ", 3)
    day = None if date == "-" else date
    return AppliedBatch(int(number), role, name[0], digest, int(start), day, step or None)


def _of_format_1(store: Path) -> Iterator[AppliedBatch]:
    """It lists only each name's last digest, so each snapshot is compared with the one before."""
    before: Snapshot | None = None
    for number in numbers_in(store):
        snapshot = Snapshot.read(folder_of(store, number))
        known = before.batches if before else {}
        new = {key: digest for key, digest in snapshot.batches.items() if known.get(key) != digest}
        for key, digest in new.items():
            if not key[0].isdigit():
                role, name = key.split(" ", 1)
                yield AppliedBatch(number, role, name, digest)
        if any(key[0].isdigit() for key in new):
            return
        only_compacts = snapshot.counted and before and before.edges == snapshot.edges
        if number and not new and not only_compacts:
            yield AppliedBatch(number, BY_HAND)
        before = snapshot
