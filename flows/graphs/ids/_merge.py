"""Several dictionaries as one list of ids, in a pass that holds a little of each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import Table
from ....chunked.arrays import Appender, RowNumbers, Source, staging_bytes
from ....chunked.columns import Column, ColumnWriter, computed, to_numpy
from ....chunked.stores.graph import check_vertex_count
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage
from ...core import Context
from ._table import Dictionary

_COPIES = 12  # of a head, while it is merged
_CURSOR_BYTES = 4 << 10
_LEAST_HEAD, _GOOD_HEAD, _MOST_HEAD = 256, 64 << 10, 1 << 20
_MOST = 0xFFFFFFFF  # counts stop here; they only decide the order


@dataclass(frozen=True)
class Census:
    """All the distinct ids."""

    ids: Column  # ascending
    counts: Source  # how often each came
    places: tuple[Source, ...]  # for each dictionary, its ids' places among these


@dataclass(frozen=True)
class _MergePlan:
    head_bytes: int  # of each dictionary
    stages: tuple[Stage]


class _Part(NamedTuple):
    """The ids that one dictionary has in a range."""

    dictionary: int
    row: int
    ids: pa.Array


def merge_dictionaries(
    context: Context, name: str, kind: pa.DataType, dictionaries: Sequence[Dictionary], folder: Path
) -> Census:
    if not dictionaries:
        return Census(Column("vertex", kind, RowNumbers((0,))), RowNumbers((0,)), ())
    if len(dictionaries) == 1:
        (only,) = dictionaries
        return Census(only.ids, only.counts, (RowNumbers((only.ids.rows,)),))
    plan = context.admit(partial(_plan_merge, dictionaries))
    work = partial(_merge, name, dictionaries, plan.head_bytes, folder)
    return context.run(plan.stages[0], [work])[0]


def _plan_merge(dictionaries: Sequence[Dictionary], budget: Budget) -> _MergePlan | None:
    count = len(dictionaries)
    room = (budget.host_room - _CURSOR_BYTES * count) // 2
    threads = max(1, min(budget.threads, 16, room // (_COPIES * count * _GOOD_HEAD) - 1))
    head = max(_LEAST_HEAD, min(room // (_COPIES * count * (threads + 1)), _MOST_HEAD))
    loose = (threads + 1) * (_COPIES * count * head + staging_bytes(head)) + _CURSOR_BYTES * count
    buffers = Buffers(inbound=Ring(threads), loose=loose)
    arrays = [array for each in dictionaries for array in (*each.ids.arrays.values(), each.counts)]
    nbytes = sum(array.shape[0] * array.dtype.itemsize for array in arrays)
    stage = Stage("merge ids", 1, buffers, nbytes, nbytes)
    return _MergePlan(head, (stage,)) if budget.holds(buffers) else None


def _merge(
    name: str, dictionaries: Sequence[Dictionary], head_bytes: int, folder: Path, space: Workspace
) -> Census:
    ids = ColumnWriter(folder / "ids", pa.field("vertex", dictionaries[0].ids.type))
    counts = Appender(folder / "counts", np.dtype("uint32"))
    places = [Appender(folder / str(n), np.dtype("uint32")) for n in range(len(dictionaries))]
    done, total = 0, sum(each.ids.rows for each in dictionaries)
    ranges = _ranges([each.ids for each in dictionaries], head_bytes)
    for parts, distinct, sums, own in space.pipeline.map(partial(_join, dictionaries), ranges):
        check_vertex_count(name, counts.rows + len(distinct))
        space.progress((done := done + len(own)) / total)
        own += counts.rows
        for part in parts:
            places[part.dictionary].append(own[: len(part.ids)])
            own = own[len(part.ids) :]
        ids.append(distinct)
        counts.append(sums)
    return Census(ids.close(), counts.close(), tuple(each.close() for each in places))


def _ranges(columns: Sequence[Column], nbytes: int) -> Iterator[list[_Part]]:
    """Each range of ids ends where the first of the dictionaries' heads does."""
    rows, heads, full = [0] * len(columns), dict[int, pa.Array](), [0] * len(columns)
    while left := [n for n, column in enumerate(columns) if rows[n] < column.rows]:
        for n in left:
            if n not in heads or 2 * len(heads[n]) < full[n]:
                rest = range(rows[n], columns[n].rows)
                heads[n] = next(Table((columns[n],)).batches(nbytes, rest))[0]
                full[n] = len(heads[n])
        unfinished = (heads[n] for n in left if rows[n] + len(heads[n]) < columns[n].rows)
        limit = min((head[-1].as_py() for head in unfinished), default=None)
        parts = []
        for n in left:
            head = heads[n]
            taken = len(head) if limit is None else bisect_right(head, limit, key=_value)
            if taken:
                parts.append(_Part(n, rows[n], head[:taken]))
                rows[n], heads[n] = rows[n] + taken, head[taken:]
        yield parts


def _value(id: pa.Scalar) -> Any:
    return id.as_py()


def _join(
    dictionaries: Sequence[Dictionary], parts: list[_Part], _: np.ndarray
) -> tuple[list[_Part], pa.Array, np.ndarray, np.ndarray]:
    """The parts, their distinct ids with their counts, and each of their ids' places there."""
    ids = pa.concat_arrays([part.ids for part in parts])
    counts, filled = np.empty(len(ids), np.uint32), 0
    for part in parts:
        own = counts[filled : (filled := filled + len(part.ids))]
        dictionaries[part.dictionary].counts.read(own, part.row)
    order = computed("sort_indices", ids)
    ids, order = ids.take(order), to_numpy(order)
    is_first = np.r_[True, to_numpy(computed("not_equal", ids[1:], ids[:-1]))]
    firsts, places = np.flatnonzero(is_first), np.empty(len(ids), np.uint32)
    places[order] = is_first.cumsum(dtype=np.uint32) - 1
    sums = np.minimum(np.add.reduceat(counts[order], firsts, dtype=np.int64), _MOST)
    # Given NumPy's array, PyArrow would import pandas, which is larger than a small budget.
    kept = pa.Array.from_buffers(pa.int64(), len(firsts), [None, pa.py_buffer(firsts)])
    return parts, ids.take(kept), sums.astype(np.uint32), places
