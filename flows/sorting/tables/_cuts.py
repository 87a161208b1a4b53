"""Cutting the merge of runs into ranges, each of which one thread can sort alone.

Rows are ordered by key and then by position, so repeated keys are cut like any others and no skew
can overfill a range. Where equal keys are to become one row, position is left out: a run then has
each key once, and a key's rows stay together.

Blocks are loaded in the order of their first rows. Every row before the next block's first is then
in memory, and of the rest there is at most a block for each run. A window of such rows is cut at
keys that are sampled from it, and the cuts are found by binary search in each block.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked.formats import in_order
from ._blocks import Block, HeldBlock, Run
from ._cpu import search_keys
from ._gather import Bytes
from ._plan import ROOMY_WINDOW
from ._recipe import Scale

Slices = list[pa.RecordBatch]  # each in order, and the earlier ones first among equal keys

_LOADERS = 8


class BlockStart(NamedTuple):
    """Where a block starts in the order of all the rows."""

    key: bytes
    run: int
    block: int


class MergeShare(NamedTuple):
    """The rows from `start` up to `stop`, and the blocks that they lie in. None is the very end."""

    blocks: list[tuple[BlockStart, Block]]
    start: BlockStart | None = None
    stop: BlockStart | None = None

    @property
    def weight(self) -> int:
        return sum(block.weight for _, block in self.blocks)


class BlockRows(NamedTuple):
    """Some rows of a block in memory. There are thousands, so its views are made only once."""

    batch: pa.RecordBatch
    keys: Bytes  # its last column
    weight_before: Callable[[np.ndarray], np.ndarray]
    start: int
    stop: int

    @classmethod
    def of(cls, batch: pa.RecordBatch, scale: Scale) -> "BlockRows":
        keys = Bytes.of(batch.column(batch.num_columns - 1))
        return cls(batch, keys, scale.of_rows(batch), 0, len(batch))

    def between(self, start: int, stop: int) -> "BlockRows":
        return BlockRows(self.batch, self.keys, self.weight_before, start, stop)

    def search(self, wanted: Bytes, after_equal: np.ndarray, places: np.ndarray) -> None:
        search_keys(*self.keys, self.start, self.stop, *wanted, after_equal, places)


def share_out(runs: Sequence[Run], count: int) -> list[MergeShare]:
    """The merge of these runs as up to `count` shares of about one weight."""
    queue = sorted(
        (BlockStart(block.first, number, index), block)
        for number, run in enumerate(runs)
        for index, block in enumerate(run)
    )
    totals = list(accumulate((block.weight for _, block in queue), initial=0))
    starts = {bisect_left(totals, totals[-1] * share // count) for share in range(count)}
    shares, begun = [], dict[int, tuple[BlockStart, Block]]()  # each run's last block so far
    for first, last in pairwise(sorted(starts | {len(queue)})):
        start, stop = (queue[at][0] if 0 < at < len(queue) else None for at in (first, last))
        shares.append(MergeShare([*sorted(begun.values()), *queue[first:last]], start, stop))
        begun |= {place.run: (place, block) for place, block in queue[first:last]}
    return shares or [MergeShare([])]


def windows(
    share: MergeShare, load: Callable[[Block], BlockRows], nbytes: int, collapses: bool
) -> Iterator[list[BlockRows]]:
    """The share's rows in order, about `nbytes` of loaded blocks at a time."""
    blocks = [block for _, block in share.blocks]
    largest = max((block.weight for block in blocks if not isinstance(block, HeldBlock)), default=0)
    ahead = nbytes if nbytes >= ROOMY_WINDOW else nbytes // 4  # each thread keeps some memory too
    threads = max(1, min(_LOADERS, ahead // (2 * largest))) if largest else 1
    bounds = [*(place for place, _ in share.blocks[1:]), share.stop]
    waiting, fresh = dict[tuple[int, int], BlockRows](), 0

    def search_for(bound: BlockStart | None) -> Callable[[tuple[int, int], BlockRows], int]:
        """A function that finds the bound among a block's rows."""
        if bound is None:
            return lambda _, rows: rows.stop
        wanted, after_equal, found = Bytes.listed([bound.key]), np.empty(1, bool), np.empty(1, int)

        def search(own: tuple[int, int], rows: BlockRows) -> int:
            after_equal[0] = not collapses and own < bound[1:]
            rows.search(wanted, after_equal, found)
            return int(found[0])

        return search

    first_row = search_for(share.start)
    for number, rows in enumerate(in_order(load, blocks, threads)):
        place, block = share.blocks[number]
        if share.start and place.key <= share.start.key:
            rows = rows.between(first_row(place[1:], rows), rows.stop)
        waiting[place[1:]] = rows
        fresh += 0 if isinstance(block, HeldBlock) else block.weight
        if fresh < nbytes and number + 1 < len(blocks):
            continue
        ready, fresh, last_row = [], 0, search_for(bounds[number])
        for own in sorted(waiting):
            stop = last_row(own, rows := waiting.pop(own))
            if stop > rows.start:
                ready.append(rows.between(rows.start, stop))
            if stop < rows.stop:
                waiting[own] = rows.between(stop, rows.stop)
        if ready:
            yield ready


def ranges(
    window: Sequence[BlockRows], nbytes: int, collapses: bool
) -> Iterator[tuple[Slices, int]]:
    """The rows in order, as ranges of at most `nbytes`, each with its weight."""
    length = sum(rows.stop - rows.start for rows in window)
    cuts = np.array([(rows.start, rows.stop) for rows in window])
    (weight,) = weights = _weights(window, cuts)
    if weight > nbytes and length > 1:
        cuts = find_cuts(window, min(length, 1 + (weight + weight // 6) // nbytes), collapses)
        weights = _weights(window, cuts)
    for (starts, stops), weight in zip(pairwise(cuts.T.tolist()), weights, strict=True):
        own = [each for each in zip(window, starts, stops, strict=True) if each[1] < each[2]]
        if weight > nbytes and sum(stops) - sum(starts) < length:
            yield from ranges([rows.between(*span) for rows, *span in own], nbytes, collapses)
        elif own:
            yield [rows.batch.slice(start, stop - start) for rows, start, stop in own], weight


def find_cuts(window: Sequence[BlockRows], count: int, collapses: bool) -> np.ndarray:
    """For each block, the rows at which `count` ranges of about as many rows start, and its end."""
    firsts = list(accumulate((rows.stop - rows.start for rows in window), initial=0))
    # Enough to find a range's size within a few percent, and no more than one range has.
    enough = min(count * (16 + 10 * isqrt(len(window))), firsts[-1] // count)
    samples = min(firsts[-1], max(2 * count, enough))
    strata = np.arange(samples + 1) * firsts[-1] // samples
    picked = np.random.default_rng(0).integers(strata[:-1], strata[1:])
    owners = np.searchsorted(firsts, picked, "right") - 1
    picked += np.array([rows.start for rows in window])[owners] - np.array(firsts)[owners]
    views = [(rows.keys.offsets.data, rows.keys.data.data) for rows in window]
    keys = []
    for owner, row in zip(owners.tolist(), picked.tolist(), strict=True):
        offsets, data = views[owner]
        keys.append(data[offsets[row] : offsets[row + 1]].tobytes())

    order = sorted(range(samples), key=keys.__getitem__)
    chosen = [order[cut * samples // count] for cut in range(1, count)]
    splitters, owners = Bytes.listed([keys[sample] for sample in chosen]), owners[chosen]
    after_equal = (np.arange(len(window))[:, None] < owners) & (not collapses)
    cuts = np.empty((len(window), count + 1), np.int64)
    for rows, own, sides in zip(window, cuts, after_equal, strict=True):
        own[0], own[-1] = rows.start, rows.stop
        rows.search(splitters, sides, own[1:-1])
    cuts[owners, np.arange(1, count)] = picked[chosen]
    return cuts


def _weights(window: Sequence[BlockRows], cuts: np.ndarray) -> list[int]:
    before = sum(rows.weight_before(own) for rows, own in zip(window, cuts, strict=True))
    return np.diff(before).tolist()
