"""`ColoringKernels` for the CPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from dask.system import CPU_COUNT

from .....chunked.arrays import ceil_div, spans
from .....chunked.stores.graph import (
    GROUP,
    Partition,
    Sections,
    atomic_add,
    compare_and_swap,
    decode_edges,
    trailing_zeros,
)
from .._cpu import mix_bits
from ._problem import ABOVE, BAND, FINAL, NONE, SMALLEST, Window

_THREADS, _SHARE = min(CPU_COUNT, 16), 1 << 13  # vertices that are worth a thread


def count_pairs(
    matrix: bool,
    table: np.ndarray,
    share: int,
    shares: int,
    degrees: np.ndarray,
    full: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    parts = partition.sections(packed)
    _count_pairs(matrix, table, share, shares, degrees, full, parts, partition.edges)


@numba.njit(nogil=True, cache=True)
def hash_places(numbers: np.ndarray, first: int, seed: int, ties: np.ndarray) -> None:
    for index, vertex in enumerate(numbers):
        ties[vertex] = _scramble(_scramble(first + index) + seed & NONE)


def pick_keys(
    keys: np.ndarray,
    ties: np.ndarray,
    low: int,
    high: int,
    picked: np.ndarray,
    vertices: np.ndarray,
    counts: np.ndarray,
) -> int:
    return _pick_keys(keys, ties, np.uint64(low), np.uint64(high), picked, vertices)


def assign_ranks(
    permutation: np.ndarray, vertices: np.ndarray, first: int, keys: np.ndarray, ranks: np.ndarray
) -> None:
    _in_threads(partial(_assign_ranks, permutation, vertices, first, keys, ranks), len(permutation))


@numba.njit(nogil=True, cache=True)
def list_selves(
    ranks: np.ndarray, first: int, stop: int, cursors: np.ndarray, lists: np.ndarray
) -> None:
    for vertex, rank in enumerate(ranks):
        if first <= rank < stop:
            if len(lists):
                lists[cursors[rank]] = vertex
            cursors[rank] += 1


def list_edges(
    nets: bool,
    mirrored: bool,
    ranks: np.ndarray,
    first: int,
    stop: int,
    cursors: np.ndarray,
    lists: np.ndarray,
    partition: Partition,
    packed: np.ndarray,
) -> None:
    parts = partition.sections(packed)
    _list_edges(nets, mirrored, ranks, first, stop, cursors, lists, parts, partition.edges)


def color_window(rule: int, window: Window, states: np.ndarray, counts: np.ndarray) -> None:
    # Threads color those of a batch that wait for none of it. One then takes the rest, in order.
    color, count = partial(_color_window, rule, *window, states), len(window.ends)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start, stop in spans(0, count, _THREADS * _SHARE):
            list(pool.map(lambda span: color(*span), spans(start, stop, _SHARE)))
            color(start, stop)


def color_nets(
    rule: int,
    base: int,
    window: Window,
    words: np.ndarray,
    owners: np.ndarray,
    states: np.ndarray,
    counts: np.ndarray,
) -> int:
    return _color_nets(rule, base, *window, words.view(np.int64), states)


def harvest(ranks: np.ndarray, states: np.ndarray, retire: bool, colors: np.ndarray) -> None:
    _in_threads(partial(_harvest, ranks, states, retire, colors), len(ranks))


def _in_threads(work: Callable[[int, int], None], count: int) -> None:
    with ThreadPoolExecutor(_THREADS) as pool:
        shares = spans(0, count, max(_SHARE, ceil_div(count, _THREADS)))
        list(pool.map(lambda span: work(*span), shares))


@numba.njit(forceinline=True)
def _scramble(bits: int) -> int:
    """MurmurHash3's finaliser, a permutation of the 32-bit numbers."""
    bits = (bits ^ bits >> 16) * 0x85EBCA6B & NONE
    bits = (bits ^ bits >> 13) * 0xC2B2AE35 & NONE
    return bits ^ bits >> 16


@numba.njit(nogil=True, cache=True)
def _count_pairs(
    matrix: bool,
    table: np.ndarray,
    share: int,
    shares: int,
    degrees: np.ndarray,
    full: np.ndarray,
    parts: Sections,
    edges: int,
) -> None:
    ends, bounds = np.empty((2, GROUP), np.uint32), np.empty(GROUP + 1, np.int64)
    half, slots = np.uint64(32), np.uint64(len(table))
    for group in range(len(parts[0])):
        for edge in range(decode_edges(parts, group, edges, bounds, ends)):
            one, other = np.uint64(ends[0, edge]), np.uint64(ends[1, edge])
            if not matrix:
                one, other = min(one, other), max(one, other)
            key = ~(other << half | one)  # never 0, which is an empty slot
            hashed = mix_bits(key)
            if (hashed >> half) * np.uint64(shares) >> half != share or (
                one == other and not matrix
            ):
                continue
            slot = np.int64((hashed & np.uint64(NONE)) * slots >> half)
            for _ in range(len(table)):
                if table[slot] == 0 and compare_and_swap(table, slot, np.uint64(0), key):
                    atomic_add(degrees, other, 1)
                    atomic_add(degrees, one, not matrix)
                if table[slot] == key:
                    break
                slot = slot + 1 if slot + 1 < len(table) else 0
            else:
                full[0] = 1


@numba.njit(nogil=True, cache=True)
def _pick_keys(
    keys: np.ndarray,
    ties: np.ndarray,
    low: np.uint64,
    high: np.uint64,
    picked: np.ndarray,
    vertices: np.ndarray,
) -> int:
    found = 0
    for vertex, tie in enumerate(ties):
        whole = np.uint64(NONE - keys[vertex]) << np.uint64(32) | np.uint64(tie)
        if low <= whole <= high:
            if found == len(picked):
                return found + 1
            picked[found], vertices[found], found = whole, vertex, found + 1
    return found


@numba.njit(nogil=True, cache=True)
def _assign_ranks(
    permutation: np.ndarray,
    vertices: np.ndarray,
    first: int,
    keys: np.ndarray,
    ranks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for index in range(start, stop):
        vertex = vertices[permutation[index]]
        keys[vertex], ranks[vertex] = NONE, first + index


@numba.njit(nogil=True, cache=True)
def _harvest(
    ranks: np.ndarray, states: np.ndarray, retire: bool, colors: np.ndarray, start: int, stop: int
) -> None:
    for vertex in range(start, stop):
        rank = ranks[vertex]
        if rank != NONE and states[rank] & FINAL:
            if retire:
                ranks[vertex] = NONE
            colors[vertex] = states[rank] - FINAL


@numba.njit(nogil=True, cache=True)
def _list_edges(
    nets: bool,
    mirrored: bool,
    ranks: np.ndarray,
    first: int,
    stop: int,
    cursors: np.ndarray,
    lists: np.ndarray,
    parts: Sections,
    edges: int,
) -> None:
    ends, bounds = np.empty((2, GROUP), np.uint32), np.empty(GROUP + 1, np.int64)
    owners, entries = np.empty(2 * GROUP, np.uint32), np.empty(2 * GROUP, np.uint32)
    for group in range(len(parts[0])):
        count, kept = decode_edges(parts, group, edges, bounds, ends), 0
        for side in range(1 + mirrored):
            for edge in range(count):
                rank, other = ranks[ends[1 - side, edge]], ends[side, edge]
                if first <= rank < stop:
                    owners[kept], entries[kept] = rank, other if nets else ranks[other]
                    kept += nets or entries[kept] < rank
        start = 0
        for edge in range(kept):
            if edge + 1 == kept or owners[edge + 1] != owners[edge]:
                place = atomic_add(cursors, owners[edge], edge + 1 - start)
                for each in range(start, edge + 1 if len(lists) else start):
                    lists[place + each - start] = entries[each]
                start = edge + 1


@numba.njit(forceinline=True)
def _above_or_reused(rule: int, table: Any, top: Any) -> Any:
    return top if rule == ABOVE or table == NONE else trailing_zeros(~table)


@numba.njit(nogil=True, cache=True)
def _color_window(
    rule: int,
    first: int,
    ends: np.ndarray,
    lists: np.ndarray,
    states: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for place in range(begin, end):
        if states[first + place] & FINAL:
            continue
        start, stop, ready = ends[place - 1] if place else 0, ends[place], FINAL
        for edge in range(start, stop):
            ready &= states[lists[edge]]
        if not ready:
            continue
        low = table = top = 0
        for edge in range(start, stop):
            color = lists[edge] = states[lists[edge]] - FINAL
            low |= 1 << color if color < 64 else 0
            table, top = table | 1 << (color & 31), max(top, color + 1)
        if rule != SMALLEST:
            color = _above_or_reused(rule, table, top)
        else:
            color = trailing_zeros(~low) if ~low else _smallest_free(lists[start:stop])
        states[first + place] = FINAL + color


@numba.njit(nogil=True, cache=True)
def _smallest_free(colors: np.ndarray) -> int:
    """Mark each color's own place in the list, which is as long as there can be colors taken."""
    for color in colors:
        if color & ~FINAL < len(colors):
            colors[color & ~FINAL] |= FINAL
    for color, marked in enumerate(colors):
        if not marked & FINAL:
            return color
    return len(colors)


@numba.njit(nogil=True, cache=True)
def _color_nets(
    rule: int,
    base: int,
    first: int,
    ends: np.ndarray,
    lists: np.ndarray,
    words: np.ndarray,
    states: np.ndarray,
) -> int:
    waiting = 0
    for place, stop in enumerate(ends):
        if states[first + place] & FINAL:
            continue
        start, taken, top = ends[place - 1] if place else 0, 0, 0
        for edge in range(start, stop):
            taken, top = taken | words[lists[edge]], max(top, words[lists[edge]] >> 32)
            if rule == SMALLEST and not ~taken:
                break
        if rule != SMALLEST:
            color = _above_or_reused(rule, taken & NONE, top)
        elif ~taken:
            color = base + trailing_zeros(~taken)
        else:
            waiting += 1
            continue
        states[first + place] = FINAL + color
        for net in lists[start:stop]:
            if rule == SMALLEST:
                words[net] |= 1 << color % BAND
            else:
                reached = max(words[net] >> 32, color + 1)
                words[net] = reached << 32 | words[net] & NONE | 1 << (color & 31)
    return waiting
