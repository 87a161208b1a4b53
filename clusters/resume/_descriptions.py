"""Our own descriptions of work as JSON. Reading one builds plain values, and runs no other code.

What JSON lacks is written as `{kind: content}`. Our own classes are named by their place in
outcore, which is enough, since only the version that wrote a record reads it.
"""

import io
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

_PACKAGE = "outcore."


def _array_bytes(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def _schema(content: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(content))


# For each kind: its type, how it is made plainer, and the way back. Subclasses come first.
_KINDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "scalar": (np.generic, np.asarray, lambda array: array[()]),
    "array": (np.ndarray, _array_bytes, lambda content: np.load(io.BytesIO(content))),
    "dtype": (np.dtype, lambda dtype: np.empty(0, dtype), lambda array: array.dtype),
    "schema": (pa.Schema, lambda schema: schema.serialize().to_pybytes(), _schema),
    "field": (pa.Field, lambda field: pa.schema([field]), lambda schema: schema[0]),
    "type": (pa.DataType, lambda kind: pa.field("", kind), lambda field: field.type),
    "counter": (Counter, dict, Counter),
    "dict": (dict, lambda mapping: [list(pair) for pair in mapping.items()], dict),
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "range": (range, lambda span: [span.start, span.stop, span.step], lambda ends: range(*ends)),
    "slice": (slice, lambda span: [span.start, span.stop, span.step], lambda ends: slice(*ends)),
    "complex": (complex, str, complex),
    "bytes": (bytes, lambda content: b64encode(content).decode(), b64decode),
    "path": (Path, str, Path),
}


def describe(value: Any) -> Any:
    """The value in a form that `json.dumps` takes, and that `rebuild` reverses."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [describe(each) for each in value]
    if _is_ours(kind):
        return {f"{kind.__module__}:{kind.__name__}": describe(_attributes(value))}
    for name, (base, plainer, _) in _KINDS.items():
        if isinstance(value, base) and not kind.__module__.startswith(_PACKAGE):
            return {name: describe(plainer(value))}
    raise TypeError(f"a record cannot hold a {kind.__name__}")


def rebuild(description: dict[str, Any]) -> Any:
    """The `object_hook` that reverses `describe`. Raises `ValueError` for any other object."""
    ((name, content),) = description.items()
    if name in _KINDS:
        return _KINDS[name][2](content)
    module, _, title = name.partition(":")
    known = module.startswith(_PACKAGE) and "__" not in module
    if not known or not _is_ours(kind := getattr(import_module(module), title)):
        raise ValueError(f"a record may not name {name}")
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "_fields"):
        return kind(**content)
    vars(value := object.__new__(kind)).update(content)
    return value


def _is_ours(kind: Any) -> bool:
    ours = isinstance(kind, type) and kind.__module__.startswith(_PACKAGE)
    return ours and not issubclass(kind, list | dict | set)


def _attributes(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    return value._asdict() if hasattr(value, "_fields") else vars(value)
