"""A Graph store's snapshots. Each is a folder that appears whole, by a rename, and never changes.

A *base* has all its edges. A *delta* has what one batch changed in the snapshot before it.
"""

import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...arrays import CHECKSUMS, attributes_of, change_group, intact, write_group
from ...errors import InputError, OutputError, StoreError
from ...fs import copy_files, draft_of, is_remote, join, names_in, remove, sync, sync_all
from .._agreement import require
from .._store import upgrade_root


@dataclass(frozen=True)
class Weights:
    column: str
    dtype: str
    typical: float  # about the geometric mean of those above 0, or 0
    heaviest: float
    lightest: tuple[int | str, int | str, float] | None  # an edge: source, target and weight


@dataclass(frozen=True)
class EdgeCounts:
    """What a pass over the edges finds, besides the degrees."""

    loops: int
    most_in: int
    most_out: int


@dataclass(frozen=True)
class Snapshot:
    """The attributes of a snapshot's group."""

    base: int  # its own number, if it is one
    edges: int
    weights: Weights | None
    counted: EdgeCounts | None = None  # in a base
    vertices: str | None = "all"  # which its folder lists: `all`, the `added` ones, or none
    inserted: int = 0  # how many of each of these a delta has
    deleted: int = 0
    removed: int = 0
    batches: dict[str, str] = field(default_factory=dict)  # applied so far: names, with digests
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def read(cls, folder: Path) -> "Snapshot":
        with intact(folder):
            attributes = attributes_of(folder)  # to which a user may have added
            own = {key: attributes[key] for key in attributes.keys() & cls.__annotations__.keys()}
            require({"id", "batches"} <= own.keys(), "it lacks 'id' or 'batches'")
            own["weights"] = own["weights"] and Weights(**own["weights"])
            own["counted"] = own["counted"] and EdgeCounts(**own["counted"])
            snapshot = cls(**own)
            if CHECKSUMS not in attributes:
                snapshot._check_members(folder)
            return snapshot

    def _check_members(self, folder: Path) -> None:
        """With no checksums, as in format 1, the attributes are held against the folder."""
        members = set(names_in(folder))
        require(type(self.base) is int and type(self.edges) is int, "its counts are not integers")
        require(bool(self.counted) == ("in" in members), "it is neither a base nor a delta")
        listed = "added" if "ids" in members else None
        if "places" in members:
            listed = "all"
        require(self.vertices == listed, "'vertices' does not fit its arrays")
        for name in ("inserted", "deleted", "removed"):
            count = sum(map(str.isdigit, names_in(folder / name))) if name in members else 0
            require(getattr(self, name) == count, f"{name!r} does not fit its {count} members")

    def write(self, folder: Path) -> None:
        write_group(folder, asdict(self))


def folder_of(store: Path, number: int) -> Path:
    return store / "snapshots" / str(number)


def numbers_in(store: Path) -> list[int]:
    """On S3, a snapshot that has no metadata is being copied in, or was when its job died."""
    names = names_in(store / "snapshots")
    numbers = sorted(int(name) for name in names if name.isascii() and name.isdigit())
    if is_remote(store):
        return [n for n in numbers if (folder_of(store, n) / "zarr.json").is_file()]
    return numbers


def choose(store: Path, wanted: int | None) -> int:
    """A snapshot's number; with none wanted, the newest's."""
    if wanted is None or not (numbers := numbers_in(store)):
        return _newest(store)
    if wanted not in numbers or isinstance(wanted, bool):
        known = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"only {max(numbers)}"
        raise InputError(f"--snapshot: {store} has no snapshot {wanted!r}. It has {known}.")
    return int(wanted)


def _newest(store: Path) -> int:
    """The record is read first, and written last: it may lag behind the snapshots, never lead."""
    with intact(store / "snapshots"):
        recorded = int(attributes_of(store / "snapshots").get("newest", 0))
    newest = max(numbers_in(store), default=-1)
    if newest < recorded:
        raise StoreError(
            f"{store} has lost its newest snapshot, {folder_of(store, recorded)}. Restore it, or "
            "export an earlier one with --snapshot."
        )
    return newest


def record_newest(store: Path, number: int) -> None:
    """So that the store cannot lose this snapshot, and pass for the one before."""
    change_group(store / "snapshots", {"newest": number})


def publish(store: Path, number: int, built: Path) -> None:
    _move_in(store, number, built)
    with suppress(OSError):  # to report a failure now would have the batch applied twice
        upgrade_root(store)
        record_newest(store, number)


def _move_in(store: Path, number: int, built: Path) -> None:
    """A rename cannot replace a folder that has anything in it, so no snapshot is ever lost."""
    place = folder_of(store, number)
    taken = OutputError(f"another run has just changed {store}. Run this again.")
    if is_remote(store):
        if (place / "zarr.json").is_file():
            raise taken
        remove(place)
        list(copy_files(built, place))
        return
    for draft in list(built.rglob("*.draft")):  # left by a task that was killed
        draft.unlink()
    join(built, folder_of(store, number - 1))
    sync_all(built)
    try:
        os.rename(built, place)
    except OSError:
        if place.exists():
            raise taken from None
        raise
    sync(place.parent)


def prune(store: Path, keep: int, trash: Path) -> int:
    """Remove all but the newest snapshots and those that they rest on. Returns how many went."""
    numbers = numbers_in(store)
    base = Snapshot.read(folder_of(store, numbers[-keep:][0])).base
    old = [number for number in numbers if number < base]
    for number in reversed(old):  # so that whatever a kill leaves still opens
        if is_remote(store):
            (folder_of(store, number) / "zarr.json").unlink()
            remove(folder_of(store, number))
            continue
        remove(trash)
        os.rename(folder_of(store, number), trash)
        sync(store / "snapshots")
        remove(trash)
    return len(old)


def out_edges_in(folder: Path, origin: str) -> Path | None:
    """Where a snapshot's out-edges are, if they have been built, and from this `origin`."""
    try:
        attributes = attributes_of(folder / "out")
    except StoreError:  # if they are damaged, they are built again
        return None
    # The store may have been replaced as they were built.
    return folder / "out" if attributes.get("origin") == origin else None


def keep_out_edges(folder: Path, origin: str, built: Path) -> Path:
    """Move new out-edges into the store. After an `OSError` they are still where they were."""
    place = folder / "out"
    if is_remote(folder) or is_remote(built):  # two jobs' copies could mix
        raise OSError("S3 has no rename")
    os.stat(folder)
    drafts = shutil.ignore_patterns("*.draft")  # left by a task that was killed
    draft = draft_of(folder)  # beside it, so that one that is pruned meanwhile does not come back
    try:
        join(built, folder)  # a copy has its modes from the start, and its group only afterwards
        try:
            shutil.copytree(built, draft, ignore=drafts, copy_function=os.link)
        except OSError:  # scratch is on another file system
            remove(draft)
            shutil.copytree(built, draft, ignore=drafts)
        join(draft, folder)
        sync_all(draft)
        if place.exists() and not out_edges_in(folder, origin):  # an earlier graph's
            remove(place)
        try:
            os.rename(draft, place)
        except OSError:
            if not out_edges_in(folder, origin):  # or else another job has been quicker
                raise
        sync(folder)
    finally:
        remove(draft)
    return place
