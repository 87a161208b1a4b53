"""What decides a job's result. Only a job with the same recipe may take over another's work."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked.formats import identity
from ..io.inputs import on_disk
from ..spec import Call

_PLAIN = int, float, list, tuple, dict, set, frozenset, range, np.ndarray


def digest_of(call: Call, dependencies: Sequence[object]) -> str | None:
    """None where sameness cannot be known: a lazy object's values, or a function's effect."""
    parts = [
        _described(value) if option.is_input else [option.canonical(value)]
        for option, value in call.deciding()
    ]
    parts += map(_described, dependencies)
    if any(part is None for part in parts):
        return None
    pickler = _ValuePickler(_Hashing(digest := hashlib.sha256()), 5)
    pickler.fast = True  # or else which values are one object would matter
    try:
        pickler.dump(parts)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError):
        return None
    return digest.hexdigest()


def _described(data: object) -> Any:
    if data is None or isinstance(data, _PLAIN):
        return [data]
    found = on_disk(data)
    return found and [str(found.path.resolve()), identity(found.path)]


class _ValuePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Iterator) or hasattr(type(value), "__dask_graph__"):
            raise pickle.PicklingError("its pickle does not hold its values")
        if isinstance(value, pa.Array):  # its pickle has this count once anything has asked for it
            _ = value.null_count
        return NotImplemented


class _Hashing:
    def __init__(self, digest: Any) -> None:
        self.write = digest.update
