"""The root of a store: a Zarr v3 group with one attribute that says what it holds."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._errors import InputError, StoreError, first_line
from ._files import write_json

FORMAT_VERSION = 1


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def write_group(path: Path, attributes: dict[str, Any] | None = None) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    write_json(path / "zarr.json", group)


def attributes_of(path: Path) -> dict[str, Any]:
    with intact(path):
        return json.loads((path / "zarr.json").read_bytes())["attributes"]


def write_root(path: Path, kind: str, **description: Any) -> None:
    """Finish a store. This comes last, so that a store without it never opens."""
    root = {"kind": kind, "version": FORMAT_VERSION, "snapshot": uuid.uuid4().hex, **description}
    write_group(path, {"outcore": root})


def read_root(path: Path) -> dict[str, Any] | None:
    """The description of one of our stores, or None if `path` is anything else."""
    if not (path / "zarr.json").is_file():
        return None
    with intact(path):
        metadata = json.loads((path / "zarr.json").read_bytes())
        root = metadata.get("attributes", {}).get("outcore")
        if root is None or metadata["node_type"] != "group":
            return None
        if root["version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path} is in store format {root['version']}, and this outcore reads up to "
                f"format {FORMAT_VERSION}. Upgrade outcore."
            )
        return {"kind": root["kind"], "snapshot": root["snapshot"], **root}


@contextmanager
def opening(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yield the description of a store of this kind; a missing entry is reported as damage."""
    root = read_root(path)
    if root is None or root["kind"] != kind:
        raise InputError(f"{path} is not an outcore {kind} store.")
    with intact(path):
        yield root


@contextmanager
def intact(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise StoreError(
            f"{path / 'zarr.json'} is damaged ({first_line(error)}). Make the store again."
        ) from None
