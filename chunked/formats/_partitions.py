"""A table's rows by the values of some columns, as Hive's `name=value` folders hold them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from ..columns import to_numpy, value_type
from ..errors import InputError
from ._parts import NULL_KEY

_LONGEST_NAME = 255  # bytes, on the usual file systems


def partitions(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each folder, with its rows in their order and without the columns that it names."""
    if not names or not len(table):
        yield "", table
        return
    keys = [table[name].combine_chunks() for name in names]
    keys = [key.cast(value_type(key.type)).cast(pa.large_string()) for key in keys]
    codes = np.stack([to_numpy(key.dictionary_encode("encode").indices) for key in keys])
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0)).tolist()
    rest = table.drop_columns(list(names))
    rest = rest.take(order) if len(starts) > 1 else rest
    for start, stop in pairwise([*starts, len(table)]):
        values = (key[int(order[start])].as_py() for key in keys)
        yield "/".join(map(_folder, names, values)), rest[start:stop]


def _folder(name: str, value: str | None) -> str:
    spelled = NULL_KEY if value is None else quote(value, safe="")
    if value == NULL_KEY:
        spelled = spelled.replace("_", "%5F", 1)
    if spelled.lower().endswith(".partial"):  # which readers would pass over as unfinished work
        spelled = "%2E".join(spelled.rsplit(".", 1))
    if len(folder := f"{quote(name, safe='')}={spelled}") > _LONGEST_NAME:
        raise InputError(f"--partition-by: {folder[:60]}... is too long to be a folder's name.")
    return folder
