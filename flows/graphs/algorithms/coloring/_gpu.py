"""`ColoringKernels` for the GPU."""

from functools import partial
from pathlib import Path

import numpy as np

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ...engine.cuda import over_edges, over_items
from ._problem import Window

_SOURCE = Path(__file__).with_name("kernels.cu")
_launch = partial(over_items, _SOURCE)
_ROUND = 1 << 15  # vertices that bid for nets at once
_ROUNDS_UNSEEN = 8  # between looks at how far they have come; an even number


def count_pairs(
    matrix: bool,
    table: Array,
    share: int,
    shares: int,
    degrees: Array,
    full: Array,
    partition: Partition,
    packed: Array,
) -> None:
    arguments = int(matrix), table, len(table), share, shares, degrees, full
    over_edges(kernel(_SOURCE, "count_pairs"), partition, packed, *arguments)


def hash_places(numbers: Array, first: int, seed: int, ties: Array) -> None:
    _launch("hash_places", len(numbers), numbers, first, seed, ties)


def pick_keys(
    keys: Array, ties: Array, low: int, high: int, picked: Array, vertices: Array, counts: Array
) -> int:
    counts.fill(0)
    limits = np.uint64(low), np.uint64(high), len(picked)
    _launch("pick_keys", len(keys), keys, ties, *limits, picked, vertices, counts)
    return int(counts[0])


def assign_ranks(
    permutation: Array, vertices: Array, first: int, keys: Array, ranks: Array
) -> None:
    _launch("assign_ranks", len(permutation), permutation, vertices, first, keys, ranks)


def list_selves(ranks: Array, first: int, stop: int, cursors: Array, lists: Array) -> None:
    _launch("list_selves", len(ranks), ranks, first, stop, cursors, lists if len(lists) else 0)


def list_edges(
    nets: bool,
    mirrored: bool,
    ranks: Array,
    first: int,
    stop: int,
    cursors: Array,
    lists: Array,
    partition: Partition,
    packed: Array,
) -> None:
    arguments = int(nets), int(mirrored), ranks, first, stop, cursors, lists if len(lists) else 0
    over_edges(kernel(_SOURCE, "list_edges"), partition, packed, *arguments)


def color_window(rule: int, window: Window, states: Array, counts: Array) -> None:
    counts.fill(0)
    _launch("color_window", len(window.ends), rule, *window, states, counts, threads=32)


def color_nets(
    rule: int, base: int, window: Window, words: Array, owners: Array, states: Array, counts: Array
) -> int:
    counts.fill(0)
    front = waiting = 0
    while front < (count := len(window.ends)):
        for turn in range(_ROUNDS_UNSEEN):
            arguments = count, turn % 2, base, *window, owners, states, counts
            _launch("reserve_nets", min(count, _ROUND), *arguments, threads=32)
            _launch("commit_nets", min(count, _ROUND), *arguments, rule, words, threads=32)
        front, _, waiting, _ = counts.tolist()
    return waiting


def harvest(ranks: Array, states: Array, retire: bool, colors: Array) -> None:
    _launch("harvest", len(ranks), ranks, states, int(retire), colors)
