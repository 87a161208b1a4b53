"""`CohesionKernels` for the CPU."""

import numba
import numpy as np

from .....chunked.stores.graph import atomic_add, count_ones
from ...rows import SHORT, RowBlock, weight_at

_CHASED = 256  # vertices that wait to be chased; any more are left for the next sweep
FILTER_BYTES = 96  # that a thread counting triangles takes, for each entry of the longest row


@numba.njit(forceinline=True)
def _home(key: np.uint32, shift: np.uint32) -> np.uint32:
    return np.uint32(np.uint32(key * np.uint32(0x9E3779B1)) >> shift)


@numba.njit(nogil=True, cache=True)
def count_triangles(
    triangles: np.ndarray, links: np.ndarray, degrees: np.ndarray, held: RowBlock, block: RowBlock
) -> None:
    """A row's neighbours go in a sparse table of their places. Scanning another row against it has
    no branch: the entries whose slots are in use are listed, and only they are looked up."""
    starts, entries, width, theirs = block.starts, block.entries, block.width, held.entries
    slots, shift = 64, np.uint32(26)
    while slots < 8 * block.longest:
        slots, shift = 2 * slots, np.uint32(shift - 1)
    places, mask = np.zeros(slots, np.uint32), np.uint32(slots - 1)  # each is one more, or 0
    listed = np.empty(held.longest + 1, np.uint32)
    found, linked = np.zeros(block.longest, np.int64), np.zeros(block.longest, np.int64)
    for vertex in range(block.first + block.lane, block.last, block.lanes):
        start, length = width * (starts[vertex] - starts[block.first]), 0
        row = entries[start : width * (starts[vertex + 1] - starts[block.first])]
        for word in range(0, len(row), width):
            slot, length = _home(row[word], shift), length + 1
            while places[slot]:
                slot = np.uint32(slot + 1) & mask
            places[slot] = length

        own = own_links = edges = 0
        for place in range(length):
            middle = row[width * place]
            if not held.first <= middle < held.last:
                continue
            edges += 1
            atomic_add(degrees, middle, 1)
            base = width * (starts[middle] - starts[held.first])
            other = theirs[base : width * (starts[middle + 1] - starts[held.first])]
            count = np.uint64(0)
            for word in range(np.uint64(0), np.uint64(len(other)), np.uint64(width)):
                listed[count] = word
                count += np.uint64(places[_home(other[word], shift)] != 0)
            shared = 0
            for index in range(count):
                top = other[listed[index]]
                slot = _home(top, shift)
                while places[slot] and row[np.uint64(width * (places[slot] - 1))] != top:
                    slot = np.uint32(slot + 1) & mask
                if places[slot]:
                    last = np.uint64(places[slot] - 1)
                    found[last] += 1
                    shared += 1
                    if width > 1:
                        own_links += count_ones(weight_at(other, listed[index], width))
                        linked[place] += count_ones(weight_at(row, width * np.int64(last), width))
                        linked[last] += count_ones(weight_at(row, width * place, width))
            found[place] += shared
            own += shared

        atomic_add(degrees, vertex, edges)
        atomic_add(triangles, vertex, own)
        if own_links:
            atomic_add(links, vertex, own_links)
        for place in range(length):
            neighbour = row[width * place]
            if found[place]:
                atomic_add(triangles, neighbour, found[place])
            if linked[place]:
                atomic_add(links, neighbour, linked[place])
            found[place] = linked[place] = 0
            slot = _home(neighbour, shift)
            while places[slot]:
                places[slot], slot = 0, np.uint32(slot + 1) & mask


@numba.njit(nogil=True, cache=True)
def lower_cores(
    cores: np.ndarray, slack: np.ndarray, chase: bool, lowered: np.ndarray, block: RowBlock
) -> None:
    starts, entries, first, last = block.starts, block.entries, block.first, block.last
    counts, waiting = block.keys, np.empty(_CHASED, np.uint32)
    falls = 0
    for seed in range(last - 1 - block.lane, first - 1, -block.lanes):
        if slack[seed] >= 0:
            continue
        waiting[0], depth = seed, 1
        while depth:
            depth -= 1
            vertex = waiting[depth]
            row = entries[starts[vertex] - starts[first] : starts[vertex + 1] - starts[first]]
            old, support = cores[vertex], 0
            slack[vertex] = 0
            for index in range(len(row)):
                support += cores[row[index]] >= old
            if support >= old:
                atomic_add(slack, vertex, support - old)
                continue

            for value in range(old + 1):
                counts[value] = 0
            for index in range(len(row)):
                counts[min(cores[row[index]], old)] += 1
            new, support = np.int64(old), np.int64(counts[old])
            while support < new:
                new -= 1
                support += counts[new]
            cores[vertex], falls = min(new, cores[vertex]), falls + 1
            # Alone, a thread has seen all the neighbours as they are.
            slack[vertex] = support - new if block.lanes == 1 else -1
            for index in range(len(row)):
                other = row[index]
                if not new < cores[other] <= old or slack[other] < 0:
                    continue
                spent = atomic_add(slack, other, -1) == 0
                near = chase and spent and first <= other < last and depth < _CHASED
                if near and starts[other + 1] - starts[other] <= SHORT:
                    waiting[depth], depth = other, depth + 1
    atomic_add(lowered, 0, falls)
