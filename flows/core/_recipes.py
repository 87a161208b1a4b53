"""What decides a job's result. Only a job with the same recipe may take over another's work."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...chunked.formats import identity
from ..io.inputs._locating import on_disk

_PLAIN = int, float, list, tuple, dict, set, frozenset, range, np.ndarray


@dataclass(frozen=True)
class Recipe:
    settings: Sequence[Any] = ()  # plain values
    inputs: Sequence[object] = ()  # beside the main one

    def digest(self) -> str | None:
        """None where sameness cannot be known: a lazy object's values, or a function's effect."""
        parts = [self.settings, *map(_described, self.inputs)]
        if any(part is None for part in parts):
            return None
        pickler = pickle.Pickler(_Hashing(digest := hashlib.sha256()), 5)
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


class _Hashing:
    def __init__(self, digest: Any) -> None:
        self.write = digest.update
