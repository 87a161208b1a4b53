"""`RowKernels` for the CPU, and what other kernels need to read rows."""

from typing import Any

import numba
import numpy as np

from ....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    atomic_add,
    compare_and_swap,
    decode_gaps,
    decode_rows,
    is_removed,
)
from ._blocks import ADD, APPEND, EMPTY, MARK, Intake, RowBlock, Tables


@numba.njit(forceinline=True)
def weight_at(entries: np.ndarray, word: Any, width: int) -> Any:
    """The weight of the entry that starts at this word."""
    if width == 1:
        return np.int64(1)
    low = np.int64(entries[np.uint64(word + 1)])
    return low if width == 2 else low | np.int64(entries[np.uint64(word + 2)]) << 32


@numba.njit(forceinline=True)
def capacity_for(length: int, nodes: int) -> int:
    """The slots of a table for so many keys. With one for each node, a key is its own slot."""
    return min(length + (length >> 1), nodes)


@numba.njit(forceinline=True)
def slot_for(key: Any, capacity: int, nodes: int) -> Any:
    """Where the search for a key starts."""
    if capacity >= nodes:
        return np.uint64(key)
    hashed = np.uint64(key) * np.uint64(0x9E3779B1) & np.uint64(0xFFFFFFFF)
    return hashed * np.uint64(capacity) >> np.uint64(32)


def in_place(pinned: np.ndarray, address: int) -> np.ndarray:
    return pinned


def deposit_edges(
    weights: str | None, tables: Tables, intake: Intake, partition: Partition, packed: np.ndarray
) -> None:
    stored = packed[partition.nbytes :]
    singles = stored[: 4 * partition.edges if weights == "float32" else 0].view(np.float32)
    doubles = stored[: 8 * partition.edges if weights == "float64" else 0].view(np.float64)
    _deposit_edges(tables, intake, partition.sections(packed), partition.edges, singles, doubles)


@numba.njit(nogil=True, cache=True)
def _deposit_edges(
    tables: Tables,
    intake: Intake,
    parts: Sections,
    edges: int,
    singles: np.ndarray,
    doubles: np.ndarray,
) -> None:
    places, keys, sums, lengths, _, first, last = tables
    mode, side, scale, degrees, loops = intake
    gaps, bounds = np.empty(GROUP, np.uint32), np.empty(GROUP + 1, np.int64)
    nodes, mask = len(places) - 1, parts[4]
    plain = mode == APPEND and not len(mask) and not len(degrees)
    for group in range(len(parts[0])):
        targets = decode_rows(parts, group, edges, bounds)
        if targets[0] >= last or targets[-1] < first:
            continue
        decode_gaps(parts, group, gaps)
        for row in range(len(targets)):
            target = targets[row]
            if not first <= target < last:
                continue
            base, capacity = places[target] - places[first], places[target + 1] - places[target]
            source, kept = np.uint32(0), 0
            if plain:  # the gaps before an edge are spent, so the sources go there
                for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                    gaps[np.uint64(kept)] = source = np.uint32(source + gaps[edge])
                    kept += source != target
                if len(loops) and kept < bounds[row + 1] - bounds[row]:
                    atomic_add(loops, target, 1)
            else:
                for edge in range(bounds[row], bounds[row + 1]):
                    source, weight = np.uint32(source + gaps[edge]), np.int64(1)
                    if is_removed(mask, group, edge):
                        continue
                    place = GROUP * group + edge
                    if len(singles):
                        weight = np.int64(np.rint(np.float64(singles[place]) * scale))
                    elif len(doubles):
                        weight = np.int64(np.rint(doubles[place] * scale))
                    if source == target:
                        if len(loops):
                            atomic_add(loops, target, weight)
                        continue
                    if len(degrees) and (degrees[source], target) < (degrees[target], source):
                        continue
                    if mode == APPEND:
                        gaps[kept], kept = source, kept + 1
                        continue
                    slot = _claim(keys, base, capacity, nodes, source)
                    if mode == ADD:
                        atomic_add(sums, slot, weight)
                    elif mode == MARK:  # all threads are on one side, so they set the same bit
                        sums[slot] |= 1 << side
            if kept:
                base += atomic_add(lengths, target, kept)
                for index in range(kept):
                    keys[np.uint64(base + index)] = gaps[np.uint64(index)]


@numba.njit(nogil=True, cache=True)
def deposit_rows(tables: Tables, groups: np.ndarray, block: RowBlock) -> None:
    places, keys, sums, _, _, first, last = tables
    starts, entries, width, nodes = block.starts, block.entries, block.width, len(places) - 1
    for node in range(block.first, block.last):
        group = groups[node]
        if not first <= group < last or np.uint32(group) % np.uint32(block.lanes) != block.lane:
            continue  # a table has one thread
        base, capacity = places[group] - places[first], places[group + 1] - places[group]
        start = width * (starts[node] - starts[block.first])
        for word in range(start, start + width * (starts[node + 1] - starts[node]), width):
            other = groups[entries[np.uint64(word)]]
            if other == group:
                continue
            slot = base + np.int64(slot_for(other, capacity, nodes))
            while keys[np.uint64(slot)] != other and keys[np.uint64(slot)] != EMPTY:
                slot = slot + 1 if slot + 1 < base + capacity else base
            keys[np.uint64(slot)] = other
            sums[np.uint64(slot)] += weight_at(entries, word, width)


@numba.njit(forceinline=True)
def _claim(keys: np.ndarray, base: int, capacity: int, nodes: int, key: Any) -> Any:
    """The key's slot in a table that other threads are filling too."""
    slot = base + np.int64(slot_for(key, capacity, nodes))
    while True:
        if keys[slot] == EMPTY and compare_and_swap(keys, slot, EMPTY, key):
            return slot
        if keys[slot] == key:
            return slot
        slot = slot + 1 if slot + 1 < base + capacity else base


@numba.njit(nogil=True, cache=True)
def measure(tables: Tables) -> int:
    places, keys, _, lengths, _, first, last = tables
    total = 0
    for node in range(first, last):
        count = 0
        start, stop = places[node] - places[first], places[node + 1] - places[first]
        for slot in range(np.uint64(start), np.uint64(stop)):
            count += keys[slot] != EMPTY
        lengths[node], total = count, total + count
    return total


@numba.njit(nogil=True, cache=True)
def close_up(tables: Tables, width: int, entries: np.ndarray) -> None:
    keys, sums = tables.keys, tables.sums
    slot, word, one = np.uint64(0), np.uint64(0), np.uint64(1)
    while word < np.uint64(len(entries)):  # an empty slot is written too, and then overwritten
        entries[word] = keys[slot]
        if width > 1:
            entries[word + one] = sums[slot] & 0xFFFFFFFF
        if width > 2:
            entries[word + one + one] = sums[slot] >> 32
        word += np.uint64(width * (keys[slot] != EMPTY))
        slot += one
