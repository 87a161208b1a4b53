"""Removing one copy of an edge for each row of a batch.

A delta can only delete all of an edge's copies. So the batch is deleted whole, and the copies that
it does not account for are inserted again. This finds those, on the host, in one pass over the
graph for each share of the batch that fits in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked import BudgetError, Graph
from ....chunked.arrays import Appender, ChunkedArray, ceil_div, read_all, spans
from ....chunked.columns import Column
from ....chunked.fs import remove
from ....chunked.stores.graph import in_edges
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context
from ..build import Edges
from ._batches import EdgeBatch

_ROW_BYTES = 160  # of a share's rows while they are sorted, and of the edges that are being matched
_FEWEST_ROWS, _MOST_STEP = 256, 1 << 20
_UNKNOWN = 0xFFFFFFFF
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _RetractionPlan:
    stages: tuple[Stage]
    shares: int
    rows: int  # the most in a share
    step: int  # edges that are read at a time


def copies_left(context: Context, graph: Graph, batch: EdgeBatch) -> EdgeBatch | None:
    """The copies of the batch's edges that are to stay, by the batch's own ids."""
    plan = context.admit(partial(_plan, graph, batch))
    work = partial(_find_copies, graph, batch, plan, context.scratch / "copies")
    ends, weights = context.run(plan.stages[0], [work])[0]
    if not ends.shape[0]:
        return None
    column = Column.of("weight", weights) if graph.weighted else None
    edges = Edges(batch.edges.name, ends, (0, 1), ends.dtype, weights=column)
    kind = batch.weights and replace(batch.weights, dtype=weights.dtype.name)
    return EdgeBatch(edges, batch.dictionary, kind)


def _plan(graph: Graph, batch: EdgeBatch, budget: Budget) -> _RetractionPlan | None:
    count, edges = batch.edges.count, in_edges(graph)
    known = sum(ids.shape[0] for ids, _ in batch.dictionary)
    largest = max(map(edges.size, edges.partitions), default=0)
    fixed = 12 * known + largest + batch.edges.held + 2 * batch.edges.overhead(0)
    room = (budget.host_room - fixed) // _ROW_BYTES
    step = min(room // 3, _MOST_STEP)
    if step < _FEWEST_ROWS:
        return None
    rows = min(count, room - step)
    shares = 1 if rows == count else ceil_div(2 * count, rows)  # a hash does not share evenly
    buffers = Buffers(loose=fixed + _ROW_BYTES * (rows + step))
    read = shares * (sum(map(edges.size, edges.partitions)) + 24 * count)
    return _RetractionPlan((Stage("find copies", 1, buffers, read),), shares, rows, step)


def _find_copies(
    graph: Graph, batch: EdgeBatch, plan: _RetractionPlan, folder: Path, space: Workspace
) -> tuple[ChunkedArray, ChunkedArray]:
    remove(folder)  # an earlier try's
    edges = in_edges(graph)
    ends = Appender(folder / "ends", np.dtype("int64"), (2,))
    weights = Appender(folder / "weights", np.dtype(edges.weights or "float32"))
    for share in range(plan.shares):
        wanted = _Retracted(*_rows_of_share(graph, batch, plan, share))
        for done, partition in enumerate(edges.partitions):
            own = replace(edges)  # so that the partition is unmapped once it has been read
            for span in spans(0, partition.edges, plan.step):
                pairs, theirs = own.decode(partition, *span)
                if graph.undirected:  # which stores each edge both ways
                    once = pairs[:, 0] <= pairs[:, 1]
                    pairs, theirs = pairs[once], None if theirs is None else theirs[once]
                left, ids = wanted.take(_keys_of(pairs), theirs)
                ends.append(ids)
                if theirs is not None:
                    weights.append(theirs[left])
            space.progress((share + done / len(edges.partitions)) / plan.shares)
        del wanted  # before the next share is read
    return ends.close(), weights.close()


def _rows_of_share(
    graph: Graph, batch: EdgeBatch, plan: _RetractionPlan, share: int
) -> list[np.ndarray]:
    """Its distinct rows, as `_merged` gives them. Rows with one key are in one share."""
    parts, count = [], 0
    for keys, *others in _rows(graph, batch, plan.step):
        own = (keys * _MIXER >> np.uint64(32)) % np.uint64(plan.shares) == share
        parts.append([keys[own], *(each[own] for each in others), np.ones(own.sum(), np.int64)])
        if (count := count + int(own.sum())) > plan.rows:
            parts = [_merged(parts)]
            if (count := len(parts[0][0])) > plan.rows:
                raise BudgetError(
                    f"{batch.edges.name} has too many weights for a few edges to retract at once. "
                    "Raise --memory, or retract it in parts."
                )
    return _merged(parts)


def _merged(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Keys, ids, weights and counts, by key and weight, with equal rows as one. Empties `parts`."""
    keys, ids, weights, counts = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    order = np.lexsort((weights, keys))
    keys, weights = keys[order], weights[order]
    differs = np.ones(len(keys), bool)
    differs[1:] = (keys[1:] != keys[:-1]) | (weights[1:] != weights[:-1])
    (firsts,) = differs.nonzero()
    counts = np.add.reduceat(counts[order], firsts)
    return [keys[firsts], ids[order[firsts]], weights[firsts], counts]


def _rows(graph: Graph, batch: EdgeBatch, step: int) -> Iterator[tuple[np.ndarray, ...]]:
    """An id that the graph lacks gets a number that no edge has."""
    lists = [(read_all(ids), read_all(numbers)) for ids, numbers in batch.dictionary]
    for start, stop in spans(0, batch.edges.count, step):
        batch.edges.read_pairs(ids := np.empty((stop - start, 2), np.int64), start)
        pairs = np.full(ids.shape, _UNKNOWN, np.uint32)
        for known, numbers in lists:
            places, found = _search(known, ids)
            pairs[found] = numbers[places[found]]
        weights = np.zeros(len(ids))
        if batch.edges.weights:
            batch.edges.weights.values.read(weights, start)
            weights = weights.astype(in_edges(graph).weights).astype(float)  # as it would be stored
        yield _keys_of(np.sort(pairs) if graph.undirected else pairs), ids, weights


def _keys_of(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 1].astype(np.uint64) << np.uint64(32) | pairs[:, 0].astype(np.uint64)


def _search(known: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place among some that ascend, and whether it is there."""
    places = np.searchsorted(known, values)
    found = places < len(known)
    found[found] = known[places[found]] == values[found]
    return places, found


class _Retracted:
    """How many copies are still to be removed, of each edge with each weight."""

    def __init__(
        self, keys: np.ndarray, ids: np.ndarray, weights: np.ndarray, counts: np.ndarray
    ) -> None:
        self._keys, firsts, key_places = np.unique(keys, return_index=True, return_inverse=True)
        self._weights, weight_places = np.unique(weights, return_inverse=True)
        self._codes = key_places * len(self._weights) + weight_places  # they ascend, as the rows do
        self._ids, self._owed = ids[firsts], counts

    def take(self, keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Remove what is owed of these edges. Returns the other copies' places, and their ids."""
        key_places, listed = _search(self._keys, keys)
        (copies,) = listed.nonzero()
        key_places = key_places[copies]
        theirs = np.zeros(len(copies)) if weights is None else weights[copies]
        weight_places, known_weight = _search(self._weights, theirs)
        places, known = _search(self._codes, key_places * len(self._weights) + weight_places)

        (matches,) = (known & known_weight).nonzero()
        matches = matches[np.argsort(places[matches], kind="stable")]
        places = places[matches]
        earlier_matches = np.arange(len(places)) - np.searchsorted(places, places)
        taken = earlier_matches < self._owed[places]
        np.subtract.at(self._owed, places[taken], 1)

        stays = np.ones(len(copies), bool)
        stays[matches[taken]] = False
        return copies[stays], self._ids[key_places[stays]]
