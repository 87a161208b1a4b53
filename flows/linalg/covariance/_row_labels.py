"""Which value of a Series given as `by` or `weights` belongs to each observation.

A frame's rows are matched by their index, as in pandas. A file may have row labels without saying
so, and they are used where the Series' index is plainly made of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked import InputError

_BY_POSITION = "To take its values in order, pass its .to_numpy()."


@dataclass(frozen=True)
class RowLabels:
    index: Any  # a pandas Index, or None if the observations have no labels
    declared: bool  # whether the input says that these are its index


def align(values: pa.Array, keys: Any, rows: RowLabels, name: str, option: str) -> pa.Array:
    """The `values`, whose index is `keys`, for each observation; null where `keys` lack it."""
    if rows.index is not None and keys.equals(rows.index):
        return values
    places = _places(keys, rows, option)
    if places is not None:
        return values.take(pa.array(places, mask=places < 0))
    if rows.declared and not _counts(keys):
        raise InputError(
            f"{option}: the Series' index has none of the labels of {name}. {_BY_POSITION}"
        )
    if rows.index is not None and _counts(keys) and _numbers_rows(rows.index):
        raise InputError(
            f"{option}: the Series is numbered from 0, and so are the rows of {name}, in another "
            f"order. {_BY_POSITION} To match the numbers, pass its .reindex() by them."
        )
    if not keys.is_monotonic_increasing:
        raise InputError(
            f"{option}: the Series' index is not in order, and {name} has no row labels that match "
            f"it. {_BY_POSITION} If it numbers the rows, pass its .sort_index()."
        )
    return values


def _places(keys: Any, rows: RowLabels, option: str) -> np.ndarray | None:
    """Where each observation is among the keys, or -1; None if these are not its labels."""
    labels = rows.index
    if labels is None or labels.nlevels != keys.nlevels or (_counts(keys) and not rows.declared):
        return None
    distinct, whole_numbers = keys.unique(), keys.dtype.kind in "iu"
    places = distinct.get_indexer_for(labels)
    if not rows.declared and (places < 0).all():  # a text file has no types
        labels, keys = labels.astype(str), keys.astype(str)
        if keys.equals(labels):
            return np.arange(len(keys))
        distinct = keys.unique()
        places = distinct.get_indexer_for(labels)
    found = places >= 0
    by_chance = not rows.declared and whole_numbers and not found.all()
    if not found.any() or by_chance:
        return None
    if len(distinct) < len(keys):
        twice = keys[keys.duplicated()].tolist()[0]
        raise InputError(
            f"{option}: the Series' index has {twice!r} twice, so it cannot be aligned. "
            f"{_BY_POSITION}"
        )
    return places


def _counts(index: Any) -> bool:
    """Whether it is 0, 1, 2 and so on, as in a Series that was given no index."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _numbers_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and _counts(index.sort_values())
