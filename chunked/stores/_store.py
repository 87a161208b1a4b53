"""The root of a store: a Zarr v3 group with one attribute that says what it holds."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..arrays import CHECKSUMS, change_group, check, intact, read_metadata, write_group
from ..errors import InputError, StoreError
from ._agreement import check_agreement

FORMAT_VERSION = 2


def write_root(path: Path, kind: str, **description: Any) -> None:
    """Finish a store. This comes last, so that a store without it never opens."""
    root = {"kind": kind, "version": FORMAT_VERSION, "snapshot": uuid.uuid4().hex, **description}
    write_group(path, {"outcore": root})


def upgrade_root(path: Path) -> None:
    """For a store that has gained parts in the present format, which older releases must refuse."""
    root = read_root(path)
    if root and root["version"] < FORMAT_VERSION:
        change_group(path, {"outcore": root | {"version": FORMAT_VERSION}})


def read_root(path: Path) -> dict[str, Any] | None:
    """The description of one of our stores, or None if `path` is anything else."""
    if not (path / "zarr.json").is_file():
        return None
    with intact(path):
        metadata = read_metadata(path)
        attributes = metadata.get("attributes", {})
        root = attributes.get("outcore")
        if root is None or metadata["node_type"] != "group":
            return None
        if root["version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path} is in store format {root['version']}, and this outcore reads up to "
                f"format {FORMAT_VERSION}. Upgrade outcore."
            )
        checksums = attributes.get(CHECKSUMS, {})
        if root["version"] != 1 and "outcore" not in checksums:
            raise ValueError("its checksum is missing")
        check(attributes, checksums)
        return {"kind": root["kind"], "snapshot": root["snapshot"], **root}


@contextmanager
def opening(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield the description of a store of this kind; a missing entry is reported as damage."""
    root = read_root(path)
    if root is None or root["kind"] != kind:
        raise InputError(f"{path} is not an outcore {kind} store.")
    with intact(path):
        if root["version"] == 1:
            check_agreement(path, root)
        yield root
