"""`CommunityKernels` for the CPU."""

from typing import Any

import numba
import numpy as np

from .....chunked.stores.graph import atomic_add
from ...rows import EMPTY, RowBlock, capacity_for, slot_for, weight_at
from .._cpu import mix_bits
from ._state import MOVE, REFINE, SPREAD, Labelling, Turn

_ANY = 2.0**61  # no total is more


@numba.njit(forceinline=True)
def _hash(node: Any, salt: int) -> Any:
    return np.int64(mix_bits(np.uint64(salt) + np.uint64(node)) >> np.uint64(1))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def choose(state: Labelling, turn: Turn, block: RowBlock) -> None:
    labels, communities, volumes, totals, active, woken, _, moves, count = state
    rule, penalty, unit, wakes, salt, number, turns = turn
    starts, entries, first, last, width, _, keys, sums, _, lane, lanes = block
    nodes, gains = len(starts) - 1, 0
    for node in range(last - 1 - lane, first - 1, -lanes):
        if _hash(node, salt) & turns - 1 != number or not active[node]:
            continue
        own, length = labels[node], starts[node + 1] - starts[node]
        start, capacity = width * (starts[node] - starts[first]), capacity_for(length, nodes)
        for slot in range(capacity):
            keys[slot], sums[slot] = EMPTY, 0
        kept = 0  # the weight to its own label
        for word in range(start, start + width * length, width):
            neighbour = entries[np.uint64(word)]
            if rule == REFINE and communities[neighbour] != communities[node]:
                continue
            label = labels[neighbour]
            if label == own:
                kept += weight_at(entries, word, width)
                continue
            slot = slot_for(label, capacity, nodes)
            while keys[slot] != label and keys[slot] != EMPTY:
                slot = np.uint64(np.int64(slot) + 1 if np.int64(slot) + 1 < capacity else 0)
            keys[slot] = label
            sums[slot] += weight_at(entries, word, width)

        cost = penalty * volumes[node]
        staying = kept - cost * (totals[own] - volumes[node])
        best, gain = np.int64(EMPTY), -np.inf
        for slot in range(capacity):
            label = keys[slot]
            if label == EMPTY or np.float64(sums[slot]) < max(gain, staying):
                continue
            if rule == REFINE and _hash(label, salt) & turns - 1 == number and active[label]:
                continue
            offer = sums[slot] - cost * totals[label]
            if offer > gain or (offer == gain and label < best):
                best, gain = np.int64(label), offer
        if rule == MOVE and max(gain, staying) < 0:
            unused = node if totals[node] == 0 else (_hash(node, salt) >> 16) % nodes
            if totals[unused] == 0:
                best, gain = unused, 0.0
        if gain > staying or (rule == SPREAD and gain == staying and best < own):
            place, spare = atomic_add(count, 0, 1), 2 * (gain - staying) / cost if cost else _ANY
            moves[place, 0] = node << 32 | best
            moves[place, 1] = totals[best] + volumes[node] + np.int64(min(spare, _ANY))
            gains += np.int64((gain - staying) / unit)
            for word in range(start, start + width * length if wakes else start, width):
                neighbour = entries[np.uint64(word)]
                if rule == SPREAD or labels[neighbour] != best:
                    woken[neighbour] = 1
    atomic_add(count, 1, gains)


@numba.njit(nogil=True, cache=True)
def apply(state: Labelling, rule: int, moves: np.ndarray) -> None:
    labels, _, volumes, totals, active, woken, firsts, _, _ = state
    if rule == SPREAD:
        for move in moves[:, 0]:
            labels[move >> 32 & 0xFFFFFFFF] = move & 0xFFFFFFFF
        return
    for move in moves[:, 0]:
        node, label = move >> 32 & 0xFFFFFFFF, move & 0xFFFFFFFF
        totals[label] += volumes[node]
        firsts[label] = min(firsts[label], node)
    for place in range(len(moves)):
        node, label = moves[place, 0] >> 32 & 0xFFFFFFFF, moves[place, 0] & 0xFFFFFFFF
        moves[place, 1] = totals[label] <= moves[place, 1] or firsts[label] == node
    for place in range(len(moves)):
        node, label = moves[place, 0] >> 32 & 0xFFFFFFFF, moves[place, 0] & 0xFFFFFFFF
        firsts[label] = EMPTY
        if not moves[place, 1]:
            totals[label] -= volumes[node]
            woken[node] = 1
            continue
        totals[labels[node]] -= volumes[node]
        labels[node] = label
        if rule == REFINE:
            active[node] = active[label] = 0


@numba.njit(nogil=True, cache=True)
def weigh(labels: np.ndarray, weights: np.ndarray, block: RowBlock) -> None:
    starts, entries, first, width = block.starts, block.entries, block.first, block.width
    for node in range(first + block.lane, block.last, block.lanes):
        start, total = width * (starts[node] - starts[first]), 0
        for word in range(start, width * (starts[node + 1] - starts[first]), width):
            if not len(labels) or labels[entries[word]] != labels[node]:
                total += weight_at(entries, word, width)
        weights[node] += total
