"""`CohesionKernels` for the CPU."""

import numba
import numpy as np

from .....chunked.stores.graph import atomic_add, count_ones
from ...rows import SHORT, RowBlock, Rows, weight_at

_CHASED = 256  # vertices that wait to be chased; any more are left for the next sweep
_STRIPE = 64  # vertices that a thread takes together, so that threads share few cache lines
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
    """One scan of a row lists the neighbours that are not above the vertex: only they matter."""
    starts, entries, first, last = block.starts, block.entries, block.first, block.last
    listed, counts, waiting = block.keys, block.sums, np.empty(_CHASED, np.uint32)
    falls = 0
    for top in range(last - _STRIPE * block.lane, first, -_STRIPE * block.lanes):
        for seed in range(top - 1, max(first, top - _STRIPE) - 1, -1):
            waiting[0], depth = seed, int(slack[seed] < 0)
            while depth:
                depth -= 1
                vertex = waiting[depth]
                start, stop = starts[vertex] - starts[first], starts[vertex + 1] - starts[first]
                old, count, below = cores[vertex], np.uint64(0), 0
                if chase and _is_supported(cores, entries, start, stop, old):
                    slack[vertex] = 0
                    continue
                for entry in range(np.uint64(start), np.uint64(stop)):
                    listed[count] = other = entries[entry]
                    count += np.uint64(cores[other] <= old)
                    below += cores[other] < old
                new, support = np.int64(old), stop - start - below
                if support < new:
                    for value in range(old + 1):
                        counts[value] = 0
                    for index in range(count):
                        counts[min(cores[listed[index]], old)] += 1
                    support = stop - start - np.int64(count) + counts[old]
                    while support < new:
                        new -= 1
                        support += counts[new]
                slack[vertex] = support - new
                if new == old:
                    continue

                cores[vertex], falls = min(new, cores[vertex]), falls + 1
                for index in range(count):
                    other = listed[index]
                    if cores[other] <= new or slack[other] < 0:
                        continue
                    slack[other] -= 1
                    near = chase and slack[other] < 0 and first <= other < last and depth < _CHASED
                    if near and starts[other + 1] - starts[other] <= SHORT:
                        waiting[depth], depth = other, depth + 1
    atomic_add(lowered, 0, falls)


@numba.njit(forceinline=True)
def _is_supported(cores: np.ndarray, entries: np.ndarray, start: int, stop: int, core: int) -> bool:
    """Once few fall, most are. The busiest neighbours tend to come first, so this ends early."""
    lacking = np.int64(core)
    for entry in range(np.uint64(start), np.uint64(stop)):
        lacking -= cores[entries[entry]] >= core
        if lacking <= 0:
            return True
    return False


def peel(rows: Rows, degrees: np.ndarray, order: np.ndarray) -> None:
    """Nothing: sweeps share their work among the cores, and peeling could not."""
