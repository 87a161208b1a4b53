"""The `zarr.json` of a store's groups and arrays, with checksums of what it says.

The checksums are of values and not of bytes, so other programs may add attributes, and may write
the file again in their own way. Format 1 has none: see `_agreement.py`.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from fastcrc.crc32 import iscsi as crc32c

from ..errors import InputError, StoreError, first_line
from ..fs import Permissions, is_remote, replacing, sync, write_json

CHECKSUMS = "outcore_checksums"  # the attribute that holds them, by the name of what each covers
_SHORT = 2048  # bytes: a longer file may list a million names, and is not worth remembering


def write_group(path: Path, attributes: Mapping[str, Any] | None = None) -> None:
    signed = {**attributes, CHECKSUMS: checksums_of(attributes)} if attributes else {}
    write_json(path / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": signed})


def change_group(path: Path, changes: Mapping[str, Any]) -> None:
    """Set some attributes in a store that is in use. The file's permissions stay as they are."""
    file, metadata = path / "zarr.json", read_metadata(path)
    attributes = metadata["attributes"]
    checksums = attributes.get(CHECKSUMS, {}) | checksums_of(changes)
    attributes |= {**changes, CHECKSUMS: checksums}
    with replacing(file) as draft:
        if not is_remote(file):
            draft.touch(0o600)
        draft.write_text(json.dumps(metadata), encoding="utf-8")
        if not is_remote(file):
            sync(draft)
            Permissions.of(file).give(draft)


def attributes_of(path: Path) -> dict[str, Any]:
    """A group's attributes, checked against their checksums."""
    with intact(path):
        return _read_node(path, "group")["attributes"]


def write_array(path: Path, metadata: dict[str, Any]) -> None:
    attributes = {"outcore": {"kind": "array"}, CHECKSUMS: checksums_of(_layout_of(metadata))}
    write_json(path / "zarr.json", metadata | {"attributes": attributes})


def read_layout(path: Path) -> tuple[dict[str, Any], bool]:
    """An array's shape, data_type, chunk_shape and codecs, and whether checksums vouch for them."""
    with intact(path):
        metadata = _read_node(path, "array")
        return _layout_of(metadata), bool(_checksums_in(metadata))


def _layout_of(metadata: dict[str, Any]) -> dict[str, Any]:
    """All that decides an array's values. Blosc's settings are in each chunk's own header."""
    shape, chunks = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
    whole = all(type(length) is int for length in (*shape, *chunks))
    if not whole or len(shape) != len(chunks) or min(shape) < 0 or min(chunks) < 1:
        raise ValueError("its shapes are not those of an array")
    keys = metadata["chunk_key_encoding"]
    if keys["name"] != "default" or keys.get("configuration", {}).get("separator", "/") != "/":
        raise ValueError("another program has changed its chunks' keys")
    for codec in metadata["codecs"]:
        if codec.get("configuration", {}).get("endian", "little") != "little":
            raise ValueError("another program has changed its byte order")
    return {
        "shape": shape,
        "data_type": metadata["data_type"],
        "chunk_shape": chunks,
        "codecs": [codec["name"] for codec in metadata["codecs"]],
    }


def read_metadata(path: Path) -> dict[str, Any]:
    return json.loads((path / "zarr.json").read_bytes())


def _read_node(path: Path, node_type: str) -> dict[str, Any]:
    """The file is read every time. Bytes that have passed their checks need not pass them again."""
    text = (path / "zarr.json").read_bytes()
    metadata = json.loads(text)
    if len(text) <= _SHORT:
        _check_text(text, node_type)
    else:
        _check_node(metadata, node_type)
    return metadata


@lru_cache(512)
def _check_text(text: bytes, node_type: str) -> None:
    _check_node(json.loads(text), node_type)


def _check_node(metadata: dict[str, Any], node_type: str) -> None:
    if (metadata["zarr_format"], metadata["node_type"]) != (3, node_type):
        raise ValueError(f"it does not describe a Zarr v3 {node_type}")
    values = _layout_of(metadata) if node_type == "array" else metadata["attributes"]
    check(values, _checksums_in(metadata))


def _checksums_in(metadata: dict[str, Any]) -> dict[str, int]:
    return metadata.get("attributes", {}).get(CHECKSUMS, {})


def check(values: Mapping[str, Any], checksums: Mapping[str, int]) -> None:
    """Raise `ValueError` if a value does not match its checksum. Call it under `intact`."""
    for name, checksum in checksums.items():
        if name not in values or _checksum(values[name]) != checksum:
            raise ValueError(f"{name!r} has changed since it was written")


def checksums_of(values: Mapping[str, Any]) -> dict[str, int]:
    return {name: _checksum(value) for name, value in values.items()}


def _checksum(value: Any) -> int:
    """The checksum of a value as JSON keeps it: every key is text, and 4.0 equals 4."""
    stored = json.loads(json.dumps(value), parse_float=_number)
    return crc32c(json.dumps(stored, sort_keys=True, separators=(",", ":")).encode())


def _number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def damaged_metadata(path: Path, how: str) -> StoreError:
    return StoreError(
        f"{path / 'zarr.json'} is damaged ({how}). Restore it, or make the store again."
    )


@contextmanager
def intact(path: Path) -> Iterator[None]:
    """Report any failure to make sense of this node's metadata in the block as a damaged store."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged_metadata(path, first_line(error)) from None
