"""`EngineKernels` for the CPU."""

import threading
from itertools import groupby
from typing import Any

import numba
import numpy as np

from ....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    atomic_add,
    decode_edges,
    decode_gaps,
    decode_rows,
    is_removed,
)
from ._workload import COMBINE2, COMBINE_ALL, GimvStep

_VALUE, _TIMES2, _PLUS2, _MIN2, _MAX2, _AND2 = range(len(COMBINE2))
_PLUS, _TIMES, _MIN, _MAX, _OR, _AND = range(len(COMBINE_ALL))
_shared_rows = threading.Lock()


def apart(blocks: list[Any]) -> list[list[Any]]:
    return [list(layer) for _, layer in groupby(blocks, lambda block: block[0].layer)]


def bundle(blocks: list[tuple[Partition, np.ndarray]], table: np.ndarray) -> list[Any]:
    return blocks


def multiply(
    step: GimvStep,
    values: np.ndarray,
    first_source: int,
    sums: np.ndarray,
    first_target: int,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    parts = partition.sections(packed)
    weights = packed[partition.nbytes :].view(step.weights or "float32")[: partition.edges]
    ends = np.full((2, *sums.shape[1:]), step.identity, sums.dtype)
    codes = COMBINE2.index(step.combine2), COMBINE_ALL.index(step.combine_all)
    arrays = values, sums, ends
    narrow = values.size == len(values)
    loop = _multiply if narrow else _multiply_rows
    loop(
        parts,
        partition.edges,
        weights if step.weights else weights[:0],
        *codes,
        first_source,
        first_target,
        *(array.reshape(-1) if narrow else array for array in arrays),
    )
    with _shared_rows, np.errstate(all="ignore"):
        for end, row in enumerate((int(parts[2][0]), int(parts[2][-1]))):
            place = sums[row - first_target :][:1]
            step.ufunc(place, ends[end], out=place)


def count_rows(loops: bool, lengths: np.ndarray, partition: Partition, packed: np.ndarray) -> None:
    _count_rows(loops, lengths, partition.sections(packed), partition.edges)


def list_ends(
    names: np.ndarray, ends: np.ndarray, partition: Partition, packed: np.ndarray
) -> None:
    _list_ends(names, ends, partition.sections(packed))


@numba.njit(nogil=True, cache=True)
def _count_rows(loops: bool, lengths: np.ndarray, parts: Sections, edges: int) -> None:
    ends, bounds = np.empty((2, GROUP), np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        count, run = decode_edges(parts, group, edges, bounds, ends), 0
        for edge in range(count):
            run += loops or ends[0, edge] != ends[1, edge]
            if edge + 1 == count or ends[1, edge + 1] != ends[1, edge]:
                atomic_add(lengths, ends[1, edge], run)
                run = 0


@numba.njit(nogil=True, cache=True)
def _list_ends(names: np.ndarray, ends: np.ndarray, parts: Sections) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, ends.shape[1], bounds)):
            source = np.uint64(0)
            for edge in range(bounds[row], bounds[row + 1]):
                source, place = source + gaps[edge], GROUP * group + edge
                ends[0, place] = 0xFFFFFFFF if is_removed(parts[4], group, edge) else names[source]
                ends[1, place] = names[target]


@numba.njit(nogil=True, cache=True)
def gather(values: np.ndarray, column: int, numbers: np.ndarray, out: np.ndarray) -> None:
    for index, vertex in enumerate(numbers):
        out[index] = values[vertex, column]


@numba.njit(nogil=True, cache=True)
def scatter(values: np.ndarray, numbers: np.ndarray, out: np.ndarray, column: int) -> None:
    for index in range(len(numbers)):
        if numbers[index] != 0xFFFFFFFF:
            out[numbers[index], column] = values[index]


@numba.njit(nogil=True, cache=True)
def mask_edges(positions: np.ndarray, table: np.ndarray, memory: np.ndarray) -> None:
    row = 0
    for position in positions:
        while row + 1 < len(table) and table[row + 1, 0] <= position:
            row += 1
        if table[row, 0] <= position < table[row, 1]:
            edge = position - table[row, 0]
            memory[table[row, 2] + (edge >> 3)] |= 1 << (edge & 7)


@numba.njit(inline="always")
def _combine2(code: int, weight: Any, value: Any) -> Any:
    kind = type(value)
    if code == _VALUE:
        return value
    if code == _TIMES2:
        return kind(kind(weight) * value)
    if code == _PLUS2:
        return kind(kind(weight) + value)
    if code == _AND2:
        return value if weight != 0 else kind(0)
    return min(kind(weight), value) if code == _MIN2 else max(kind(weight), value)


@numba.njit(inline="always")
def _combine(code: int, one: Any, other: Any) -> Any:
    kind = type(one)
    if code == _PLUS:
        return kind(one + other)
    if code == _TIMES:
        return kind(one * other)
    if code in (_OR, _AND):
        bits, others = np.int64(one), np.int64(other)
        return kind(bits | others if code == _OR else bits & others)
    return min(one, other) if code == _MIN else max(one, other)


@numba.njit(nogil=True, cache=True)
def _multiply(
    parts: Sections,
    edges: int,
    weights: np.ndarray,
    combine2: int,
    combine_all: int,
    first_source: int,
    first_target: int,
    values: np.ndarray,
    sums: np.ndarray,
    ends: np.ndarray,
) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    kind, first, last, identity = values.dtype.type, parts[2][0], parts[2][-1], ends[0]
    plain, mask = combine2 == _VALUE and combine_all == _PLUS, parts[4]
    weighed = combine2 == _TIMES2 and combine_all == _PLUS and len(weights) > 0 and not len(mask)
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        own, bits = weights[GROUP * group :], mask[GROUP // 8 * group :]
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            start, stop = np.uint64(bounds[row]), np.uint64(bounds[row + 1])
            source, total = np.uint64(-first_source), identity
            if plain and len(mask):
                for edge in range(start, stop):
                    source += gaps[edge]
                    if not bits[edge >> np.uint64(3)] >> (edge & np.uint64(7)) & np.uint64(1):
                        total = kind(total + values[source])
            elif plain:  # PageRank's two steps have loops with no choice in them
                for edge in range(start, stop):
                    source += gaps[edge]
                    total = kind(total + values[source])
            elif weighed:
                for edge in range(start, stop):
                    source += gaps[edge]
                    total = kind(total + kind(own[edge]) * values[source])
            else:
                for edge in range(start, stop):
                    source += gaps[edge]
                    if not is_removed(mask, group, edge):
                        term = _combine2(combine2, own[edge] if len(own) else 1, values[source])
                        total = _combine(combine_all, total, term)
            if target in (first, last):
                end = int(target != first)
                ends[end] = _combine(combine_all, ends[end], total)
            else:
                place = np.uint64(target - first_target)
                sums[place] = _combine(combine_all, sums[place], total)


@numba.njit(nogil=True, cache=True)
def _multiply_rows(
    parts: Sections,
    edges: int,
    weights: np.ndarray,
    combine2: int,
    combine_all: int,
    first_source: int,
    first_target: int,
    values: np.ndarray,
    sums: np.ndarray,
    ends: np.ndarray,
) -> None:
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    total, first, last = np.empty(values.shape[1], values.dtype), parts[2][0], parts[2][-1]
    kind, weighted = values.dtype.type, combine2 == _TIMES2 and len(weights) > 0
    for group in range(len(parts[0])):
        decode_gaps(parts, group, gaps)
        for row, target in enumerate(decode_rows(parts, group, edges, bounds)):
            source, total[:] = np.uint64(-first_source), 0
            for edge in range(bounds[row], bounds[row + 1]):
                source += gaps[edge]
                weight = kind(weights[GROUP * group + edge]) if weighted else kind(1)
                if not is_removed(parts[4], group, edge):
                    _fold(combine_all, total, weight, values[source])
            if target in (first, last):
                _fold(combine_all, ends[int(target != first)], kind(1), total)
            else:
                _fold(combine_all, sums[target - first_target], kind(1), total)


@numba.njit(inline="always")
def _fold(combine_all: int, total: np.ndarray, weight: Any, values: np.ndarray) -> None:
    if combine_all == _MAX:
        for column in range(len(total)):
            total[column] = max(total[column], values[column])
    else:
        for column in range(len(total)):
            total[column] += weight * values[column]
