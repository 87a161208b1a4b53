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
from ._blocks import Block, Held, Run
from ._cpu import order_keys, search_keys
from ._gather import Bytes, take_bytes
from ._recipe import Scale

Slices = list[pa.RecordBatch]  # each in order, and the earlier ones first among equal keys

_LOADERS = 8


class Place(NamedTuple):
    """Where a block starts in the order of all the rows."""

    key: bytes
    run: int
    block: int


class Share(NamedTuple):
    """The rows from `start` up to `stop`, and the blocks that they lie in. None is the very end."""

    blocks: list[tuple[Place, Block]]
    start: Place | None = None
    stop: Place | None = None

    @property
    def weight(self) -> int:
        return sum(block.weight for _, block in self.blocks)


def share_out(runs: Sequence[Run], count: int) -> list[Share]:
    """The merge of these runs as up to `count` shares of about one weight."""
    queue = sorted(
        (Place(block.first, number, index), block)
        for number, run in enumerate(runs)
        for index, block in enumerate(run)
    )
    totals = list(accumulate((block.weight for _, block in queue), initial=0))
    starts = {bisect_left(totals, totals[-1] * share // count) for share in range(count)}
    shares, begun = [], dict[int, tuple[Place, Block]]()  # each run's last block so far
    for first, last in pairwise(sorted(starts | {len(queue)})):
        start, stop = (queue[at][0] if 0 < at < len(queue) else None for at in (first, last))
        shares.append(Share([*sorted(begun.values()), *queue[first:last]], start, stop))
        begun |= {place.run: (place, block) for place, block in queue[first:last]}
    return shares or [Share([])]


def windows(
    share: Share, load: Callable[[Block], pa.RecordBatch], nbytes: int, collapses: bool
) -> Iterator[Slices]:
    """The share's rows in order, about `nbytes` of loaded blocks at a time."""
    blocks = [block for _, block in share.blocks]
    largest = max((block.weight for block in blocks if not isinstance(block, Held)), default=0)
    threads = max(1, min(_LOADERS, nbytes // (8 * largest))) if largest else 1
    bounds = [*(place for place, _ in share.blocks[1:]), share.stop]
    waiting, fresh = dict[tuple[int, int], pa.RecordBatch](), 0

    def rows_before(bound: Place, own: tuple[int, int], batch: pa.RecordBatch) -> int:
        after_equal = np.array([not collapses and own < bound[1:]])
        return int(_search(batch, Bytes.single(bound.key), after_equal)[0])

    for number, batch in enumerate(in_order(load, blocks, threads)):
        (place, block), bound = share.blocks[number], bounds[number]
        if share.start and place.key <= share.start.key:
            batch = batch[rows_before(share.start, place[1:], batch) :]
        waiting[place[1:]] = batch
        fresh += 0 if isinstance(block, Held) else block.weight
        if fresh < nbytes and number + 1 < len(blocks):
            continue
        ready, fresh = [], 0
        for own, batch in sorted(waiting.items()):
            rows = rows_before(bound, own, batch) if bound and len(batch) else len(batch)
            if rows:
                ready.append(batch[:rows])
            if rows < len(batch):
                waiting[own] = batch[rows:]
            else:
                del waiting[own]
        if ready:
            yield ready


def ranges(slices: Slices, nbytes: int, collapses: bool) -> Iterator[tuple[Slices, int]]:
    """The rows in order, as ranges of at most `nbytes`, each with its weight."""
    scale, rows = Scale(slices[0].schema), sum(map(len, slices))
    weight = sum(map(scale.of, slices))
    if weight <= nbytes or rows == 1:
        yield slices, weight
        return
    cuts = find_cuts(slices, min(rows, 1 + (weight + weight // 6) // nbytes), collapses)
    weights = np.diff(sum(map(scale.before, slices, cuts))).tolist()
    for (starts, stops), weight in zip(pairwise(cuts.T.tolist()), weights, strict=True):
        spans = zip(slices, starts, stops, strict=True)
        own = [batch.slice(start, stop - start) for batch, start, stop in spans if start < stop]
        if weight > nbytes and sum(map(len, own)) < rows:
            yield from ranges(own, nbytes, collapses)
        elif own:
            yield own, weight


def find_cuts(slices: Slices, count: int, collapses: bool) -> np.ndarray:
    """For each slice, the rows at which `count` ranges of about as many rows start, and its end."""
    firsts = np.array(list(accumulate(map(len, slices), initial=0)))
    rows = int(firsts[-1])
    # Enough to find a range's size within a few percent, and no more than one range has.
    samples = min(rows, max(2 * count, min(count * (32 + 16 * isqrt(len(slices))), rows // count)))
    strata = np.arange(samples + 1) * rows // samples
    sampled = np.random.default_rng(0).integers(strata[:-1], strata[1:])
    owners = np.searchsorted(firsts, sampled, "right") - 1
    sampled = (sampled - firsts[owners]).astype(np.uint32)
    by_slice = np.split(sampled, np.searchsorted(owners, np.arange(1, len(slices))))
    keys = pa.concat_arrays(list(map(take_bytes, map(_last_column, slices), by_slice)))

    chosen = order_keys(Bytes.of(keys), None)[np.arange(1, count) * samples // count]
    splitters, owners, sampled = Bytes.of(take_bytes(keys, chosen)), owners[chosen], sampled[chosen]
    cuts = np.zeros((len(slices), count + 1), np.int64)
    cuts[:, -1] = np.diff(firsts)
    for number, batch in enumerate(slices):
        cuts[number, 1:-1] = _search(batch, splitters, (owners > number) & (not collapses))
    cuts[owners, np.arange(1, count)] = sampled
    return cuts


def _search(batch: pa.RecordBatch, wanted: Bytes, after_equal: np.ndarray) -> np.ndarray:
    places = np.empty(len(after_equal), np.int64)
    search_keys(*Bytes.of(_last_column(batch)), *wanted, after_equal, places)
    return places


def _last_column(batch: pa.RecordBatch) -> pa.Array:
    return batch.column(batch.num_columns - 1)
