"""Text ids as integers: each one's place among them all, in order of their UTF-8 bytes.

One pass interns the ids in a hash table, which holds each once, and notes their codes in scratch.
A second pass turns the codes, which are in order of first appearance, into places.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from ....chunked import BudgetError, InputError, Table
from ....chunked.arrays import Appender, ChunkedArray, spans
from ....chunked.columns import Column, computed, matching, places_in, to_numpy
from ....chunked.display import show_size
from ....chunked.formats.text import TextFile
from ....chunked.fs import remove
from ....chunked.stores import bands, table_columns, write_table
from ....chunked.stores.graph import MAX_VERTICES, check_vertex_count
from ....clusters.device import pages
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, Input
from ._header import header_in_doubt

_LABEL_BYTES = 26  # beside its text: an offset, and either its share of the table or its order
_COPIES = 10  # of a batch

Kinds = dict[str, str]  # one id of each notable kind


class InvalidIds(NamedTuple):
    """Cells that are an error as ids."""

    header: Sequence[str]  # a first row that was taken as names, and may then be an edge
    missing: Sequence[str]


@dataclass(frozen=True)
class _LabelPlan:
    batch_bytes: int
    room: int  # for the distinct ids
    stages: tuple[Stage]


def code_labels(
    context: Context,
    input: Input,
    columns: Sequence[Column],
    refused: InvalidIds,
    scratch: Path,
    path: Path,
) -> tuple[list[Column], Column]:
    """The columns as places, and the labels."""
    plan = context.admit(partial(_plan_coding, columns))
    limits = input.name, context.budget.memory
    work = partial(_code, columns, refused, plan, limits, scratch, path)
    ((places, kinds),) = context.run(plan.stages[0], [work])
    labels = table_columns(Table.open(path))[0]
    _judge(input, kinds, refused)
    coded = [Column.of(column.name, each) for column, each in zip(columns, places, strict=True)]
    return coded, labels


def _judge(input: Input, kinds: Kinds, refused: InvalidIds) -> None:
    """Refuse what suggests that the ids are not as the user meant them."""
    if "header" in kinds:
        raise header_in_doubt(input.name, refused.header)
    if "missing" in kinds:
        raise InputError(
            f"{input.name} has the id {kinds['missing']!r}, which stands for a missing one. Remove "
            "its rows or, if it is a real id, say which are missing with --na-values ('' for none)."
        )
    if not isinstance(input.data, TextFile):
        return
    if "float" in kinds and "word" not in kinds:
        raise InputError(
            f"{input.name} has the id {kinds['float']!r}, which has been through a float and may "
            "be rounded. Write ids as plain integers."
        )
    if "remark" in kinds and input.text.comments is None:
        raise InputError(
            f"{input.name} has the id {kinds['remark']!r}, and its line could be a comment. Remove "
            "the line or, if it is an edge, pass --no-comments."
        )
    if "broken" in kinds and not input.quotes_given:
        raise InputError(
            f"{input.name} has the id {kinds['broken']!r}, of several lines. If its quotes are "
            "strays, pass --no-quotes; if they enclose it, pass --quotes."
        )


def _kinds_of(labels: pa.Array, refused: InvalidIds) -> dict[str, pa.Array]:
    def among(cells: Sequence[str]) -> pa.Array:
        return labels.filter(places_in(labels, pa.array(cells, labels.type)) >= 0)

    odd = matching(labels, r"^(0|-?[1-9]\d{0,17})$", wanted=False)
    return {
        "word": matching(odd, r"^[-+\d.eE]+$", wanted=False),
        "float": matching(odd, r"^-?\d+(\.0|(\.\d+)?[eE]\+\d+)$"),  # as pandas and R write them
        "remark": matching(odd, "^[#%]+ "),
        "broken": matching(odd, r"[\r\n]"),
        "header": among(refused.header),
        "missing": among(refused.missing),
    }


def _plan_coding(columns: Sequence[Column], budget: Budget) -> _LabelPlan | None:
    rows = sum(column.rows for column in columns)
    text = sum(c.values.shape[0] if c.offsets else 20 * c.rows for c in columns)
    batch = max(4 << 10, min(budget.host_room // (8 * _COPIES), 4 << 20))
    reading = _COPIES * batch + max(column.values.overhead(batch) for column in columns)
    room = min(budget.host_room - reading, text + _LABEL_BYTES * rows + 4096)
    stage = Stage("code text ids", 1, Buffers(loose=reading + room), text + 12 * rows, 8 * rows)
    return _LabelPlan(batch, room, (stage,)) if room >= 4096 else None


class _Interned:
    """Distinct strings end to end, and a table of their codes plus one, at most half full."""

    def __init__(self, room: int, name: str, memory: int) -> None:
        self._room, self._name, self._memory = room, name, memory
        self._text, self._offsets = pages(room), pages(room // 24 * 8 + 16).view(np.int64)
        self._table, self.count = np.zeros(64, np.uint32), 0

    @property
    def nbytes(self) -> int:
        return int(self._offsets[self.count]) + _LABEL_BYTES * self.count

    def codes(self, ids: pa.Array) -> np.ndarray:
        _, offsets, text = ids.buffers()
        ends = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
        cells, codes = np.frombuffer(text or b"", np.uint8), np.empty(len(ids), np.uint32)
        done = 0
        while True:
            own = self._text, self._offsets, self._table, self.count, self._room
            done, self.count = _intern(cells, ends, done, codes, *own)
            if done == len(ids):
                return codes
            check_vertex_count(self._name, self.count + 1)
            if 2 * self.count < len(self._table):
                raise BudgetError(
                    f"{self._name} has more than the {self.count:,} text ids that fit in "
                    f"{show_size(self._memory)}. Raise --memory: allow 40 bytes for each vertex, "
                    "and its text."
                )
            size, self._table = 2 * len(self._table), self._table[:0].copy()
            self._table = pages(4 * size).view(np.uint32)
            _rehash(self._text, self._offsets[: self.count + 1], self._table)

    def close(self) -> pa.Array:
        del self._table
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.large_string(), self.count, buffers)


def _code(
    columns: Sequence[Column],
    refused: InvalidIds,
    plan: _LabelPlan,
    limits: tuple[str, int],
    scratch: Path,
    path: Path,
    space: Workspace,
) -> tuple[list[ChunkedArray], Kinds]:
    interned, firsts = _Interned(plan.room, *limits), []
    for index, column in enumerate(columns):
        writer = Appender(scratch / f"first-{index}", np.dtype("uint32"))
        for batch in Table((replace(column, declared=None),)).batches(plan.batch_bytes):
            space.progress((index + writer.rows / column.rows) / len(columns), "", interned.nbytes)
            writer.append(interned.codes(batch[0].cast(pa.large_string())))
        firsts.append(writer.close())

    labels = interned.close()
    order = to_numpy(computed("sort_indices", labels))
    places = np.empty(len(labels), np.uint32)
    step = max(1, plan.batch_bytes * len(labels) // interned.nbytes)
    pieces, kinds = list(spans(0, len(labels), step)), {}
    for start, stop in pieces:
        places[order[start:stop]] = np.arange(start, stop)
        for kind, found in _kinds_of(labels[start:stop], refused).items():
            if len(found):
                kinds.setdefault(kind, found[0].as_py()[:40])
    schema = pa.schema([("vertex", labels.type)])
    in_order = (pa.record_batch([labels.take(order[a:b])], schema) for a, b in pieces)
    write_table(path, schema, in_order)

    coded = []
    for index, first in enumerate(firsts):
        writer = Appender(scratch / str(index), np.dtype("uint32"))
        for codes in bands(first, plan.batch_bytes):
            writer.append(places[codes])
        coded.append(writer.close())
        remove(first.path)
    return coded, kinds


@numba.njit(inline="always")
def _slot_of(text: np.ndarray, start: int, stop: int, slots: int) -> int:
    mixed = np.uint64(0xCBF29CE484222325)  # FNV-1a, with its high bits folded down
    for place in range(start, stop):
        mixed = (mixed ^ np.uint64(text[place])) * np.uint64(0x100000001B3)
    return int(np.int64((mixed ^ mixed >> np.uint64(29)) & np.uint64(slots - 1)))


@numba.njit(nogil=True, cache=True)
def _intern(
    cells: np.ndarray,
    ends: np.ndarray,
    done: int,
    codes: np.ndarray,
    text: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    count: int,
    room: int,
) -> tuple[int, int]:
    """Code cells until the table or the room is full. Returns the cells done and the count."""
    for row in range(done, len(codes)):
        start, length = ends[row], ends[row + 1] - ends[row]
        slot = _slot_of(cells, start, start + length, len(table))
        while table[slot]:
            known, same = offsets[table[slot] - 1], 0
            if offsets[table[slot]] - known == length:
                while same < length and text[known + same] == cells[start + same]:
                    same += 1
                if same == length:
                    break
            slot = slot + 1 & len(table) - 1
        if not table[slot]:
            end = offsets[count] + length
            full = 2 * count >= len(table) or count == MAX_VERTICES
            if full or end + _LABEL_BYTES * (count + 1) > room:
                return row, count
            for place in range(length):
                text[offsets[count] + place] = cells[start + place]
            count += 1
            offsets[count], table[slot] = end, count
        codes[row] = table[slot] - 1
    return len(codes), count


@numba.njit(nogil=True, cache=True)
def _rehash(text: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> None:
    for code in range(1, len(offsets)):
        slot = _slot_of(text, offsets[code - 1], offsets[code], len(table))
        while table[slot]:
            slot = slot + 1 & len(table) - 1
        table[slot] = code
