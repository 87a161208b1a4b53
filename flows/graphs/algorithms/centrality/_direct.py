"""The leading eigenvector of a deep graph, solved on the host. It is where passes would settle.

Each strong component has an eigenvalue of its own, which Noda's inverse iteration finds in a few
banded solves. Those with the highest lead. The vector lies on the leader that ends the longest
chain of leaders, and on what that reaches.
"""

from typing import NamedTuple

import numba
import numpy as np
import scipy  # which loads `sparse` only when it is used

from .....chunked.stores.graph import Adjacency
from ._band import Band, OutOfReach, most_band_bytes

_NODE_BYTES, _EDGE_BYTES = 160, 120  # besides the band
_MOST_SOLVES = 200
_MARGIN = 1e-14  # by which a shift exceeds its eigenvalue, for rounding
_TIE = 1e-13  # eigenvalues that are closer count as equal
_TOL = 1e-6  # of the last change in a unit vector: rounding moves a path of a million nearly so far


class NotUnique(Exception):
    """Its argument is the number of leaders that could each carry the vector."""


class _WeightedEdges(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def where(self, wanted: np.ndarray) -> "_WeightedEdges":
        return _WeightedEdges(*(column[wanted] for column in self))


def direct_bytes(vertices: int, edges: int, hits: bool) -> tuple[int, int]:
    """The memory that `solve_directly` takes besides its band, and with the widest."""
    nodes, edges = (2 * vertices, 2 * edges) if hits else (vertices, edges)
    lists = _NODE_BYTES * nodes + _EDGE_BYTES * edges
    return lists, lists + most_band_bytes(nodes)


def solve_directly(
    vertices: int, stored: Adjacency, hits: bool, symmetric: bool, room: int
) -> np.ndarray:
    """A multiple of the vector, or of the authorities, within `room` bytes."""
    room -= direct_bytes(vertices, stored.edges, hits)[0]
    if room < 0:
        raise OutOfReach("More --memory may let it be solved directly.")
    nodes, edges = (2 * vertices if hits else vertices), _read(stored, vertices, hits)
    csgraph = scipy.sparse.csgraph
    count, groups = csgraph.connected_components(_matrix(nodes, edges), connection="strong")
    inside = groups[edges.sources] == groups[edges.targets]
    values, scores = _noda(count, groups, edges.where(inside), room)
    leaders = values >= (1 - _TIE) * values.max()
    if symmetric:  # no leader reaches another, so each keeps its part of an even start
        groups, scores = groups[:vertices], scores[:vertices]
        sums, squares = (np.bincount(groups, each, count) for each in (scores, scores**2))
        return scores * leaders[groups] * sums[groups] / squares[groups]

    between = _WeightedEdges(groups[edges.sources], groups[edges.targets], edges.weights).where(
        ~inside
    )
    links = _matrix(count, between)
    lengths, log_paths = _chains(links.indptr, links.indices, np.log(links.data), leaders)
    last = leaders & (lengths == lengths.max())
    if not inside.any():  # with no cycle, all lead, and the longest paths count by their weights
        return np.exp(np.where(last, log_paths - log_paths[last].max(), -np.inf))[groups]
    if last.sum() > 1:
        raise NotUnique(int(last.sum()))
    reached = np.zeros(count, bool)
    reached[csgraph.breadth_first_order(links, int(last.argmax()))[0]] = True
    edges = edges.where(reached[groups[edges.sources]] & ~last[groups[edges.targets]])
    return _spread(scores, last[groups], edges, values.max(), room)


def _read(stored: Adjacency, vertices: int, hits: bool) -> _WeightedEdges:
    """The edges that weigh anything. For HITS, each joins a hub's node and an authority's."""
    ends, weights = [np.empty((0, 2), np.int64)], [np.empty(0)]
    for piece in stored.decoded(1 << 16):
        ends.append(piece.ends)
        weights.append(np.ones(len(piece.ends)) if piece.weights is None else piece.weights)
    (sources, targets), weights = np.concatenate(ends).T, np.concatenate(weights)
    if hits:
        sources, targets = np.r_[sources + vertices, targets], np.r_[targets, sources + vertices]
        weights = np.r_[weights, weights]
    return _WeightedEdges(sources, targets, weights).where(weights > 0)


def _matrix(nodes: int, edges: _WeightedEdges) -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((edges.weights, (edges.sources, edges.targets)), (nodes, nodes))


def _noda(
    count: int, groups: np.ndarray, edges: _WeightedEdges, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each strong component's eigenvalue, or a bound if it does not lead; and the leaders' vectors.

    The weights are rescaled so that the vector so far is all ones, and cannot underflow. The
    highest sum of a node's weights then bounds the eigenvalue from above, and is the next shift.
    """
    (sources, targets, weights), nodes = edges, len(groups)
    band, logs, scores = Band(nodes, sources, targets, room), np.zeros(nodes), np.ones(nodes)

    def highest(values: np.ndarray) -> np.ndarray:
        np.maximum.at(found := np.full(count, -np.inf), groups, values)
        return found

    bounds = highest(np.bincount(targets, weights, nodes))
    for _ in range(_MOST_SOLVES):
        growth = band.solve(weights / ((1 + _MARGIN) * bounds[groups[targets]]), np.ones(nodes))
        if not np.all((growth > 0) & np.isfinite(growth)):
            break
        weights = weights * (growth[sources] / growth[targets])
        logs += np.log(growth)
        logs -= highest(logs)[groups]
        old_bounds, bounds = bounds, highest(np.bincount(targets, weights, nodes))
        old_scores, scores = scores, np.exp(logs)
        scores /= np.sqrt(np.bincount(groups, scores**2))[groups]
        changes = np.sqrt(np.bincount(groups, (scores - old_scores) ** 2))
        settled = (bounds >= (1 - _MARGIN) * old_bounds) & (changes <= _TOL)
        if settled[bounds >= (1 - _TIE) * bounds.max()].all():
            return bounds, scores
    raise OutOfReach


@numba.njit(nogil=True, cache=True)
def _chains(
    starts: np.ndarray, targets: np.ndarray, log_weights: np.ndarray, leaders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each node of an acyclic graph: the most leaders on a path to it, and the logarithm of the
    total weight of such paths. It takes the nodes in Kahn's order."""
    waiting = np.zeros(len(leaders), np.int64)
    for target in targets:
        waiting[target] += 1
    lengths, log_paths = leaders.astype(np.int64), np.zeros(len(leaders))
    ready = list(np.flatnonzero(waiting == 0))
    while ready:
        node = ready.pop()
        for edge in range(starts[node], starts[node + 1]):
            target = np.int64(targets[edge])
            length, log_path = lengths[node] + leaders[target], log_paths[node] + log_weights[edge]
            if length > lengths[target]:
                lengths[target], log_paths[target] = length, log_path
            elif length == lengths[target]:
                log_paths[target] = np.logaddexp(log_paths[target], log_path)
            waiting[target] -= 1
            if not waiting[target]:
                ready.append(target)
    return lengths, log_paths


def _spread(
    scores: np.ndarray, leader: np.ndarray, edges: _WeightedEdges, value: float, room: int
) -> np.ndarray:
    """Extend the scores of the `leader`'s nodes along the edges that lead on from them."""
    nodes, leaving = len(scores), leader[edges.sources]
    first, later = edges.where(leaving), edges.where(~leaving)
    band = Band(nodes, later.sources, later.targets, room)

    def extended(own: np.ndarray) -> np.ndarray:
        given = np.bincount(first.targets, first.weights / value * own[first.sources], nodes)
        return band.solve(later.weights / value, given + own * leader)

    if not extended(np.ones(nodes)).max() < 1e280:  # then scores that have underflowed may matter
        raise OutOfReach
    return extended(scores)
