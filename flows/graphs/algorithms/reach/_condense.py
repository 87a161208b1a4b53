"""Tarjan's strong components, for a few edges at a time on the host."""

import numba
import numpy as np

CONDENSING_BYTES = 96  # for each vertex, with three edges
_OPEN = 0xFFFFFFFF  # the group of a node whose component is not yet whole


def condense(
    nodes: int, edges: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Merge the cycles among the first `count` of some (source, target) rows.

    Returns the nodes that have an edge; for all nodes, a group and its depth, which is the longest
    path to it; and the number of edges that remain. Those are the last edge of each such path.
    """
    latest, earlier = np.zeros(nodes, np.int64), np.empty(count, np.int64)
    reached, groups, depths, *scratch = np.zeros((7, nodes), np.uint32)
    found, kept = _condense(edges, latest, earlier, reached, groups, depths, *scratch)
    return reached[:found], groups, depths, kept


@numba.njit(nogil=True, cache=True)
def _condense(
    edges: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    done: np.ndarray,
    groups: np.ndarray,
    depths: np.ndarray,
    lows: np.ndarray,
    parents: np.ndarray,
    path: np.ndarray,
    waiting: np.ndarray,
) -> tuple[int, int]:
    """It walks against the edges, so a component is whole only after all that lead to it."""
    for edge in range(len(earlier)):  # each target's list of edges, numbered from 1
        earlier[edge], latest[edges[edge, 1]] = latest[edges[edge, 1]], edge + 1
    finished = held = 0
    for edge in range(len(earlier)):
        if lows[edges[edge, 1]]:
            continue
        path[0], length = edges[edge, 1], 1
        while length:
            node = path[length - 1]
            if not lows[node]:  # its low link starts as its place among those that wait, from 1
                waiting[held], held = node, held + 1
                lows[node], groups[node] = held, _OPEN
            if latest[node]:
                source = edges[latest[node] - 1, 0]
                if not lows[source]:  # this edge is looked at again on the way back
                    path[length], length = source, length + 1
                    continue
                latest[node] = earlier[latest[node] - 1]
                if groups[source] == _OPEN:
                    lows[node] = min(lows[node], lows[source])
                elif depths[source] >= depths[node]:
                    depths[node], parents[node] = depths[source] + 1, groups[source]
                continue

            length, bottom = length - 1, lows[node] - 1
            if waiting[bottom] != node:
                continue
            for place in range(bottom, held):
                member = waiting[place]
                if depths[member] > depths[node]:
                    depths[node], parents[node] = depths[member], parents[member]
            for place in range(bottom, held):
                member = done[finished] = waiting[place]
                groups[member], depths[member], finished = node, depths[node], finished + 1
            held = bottom

    kept = 0
    for place in range(finished):
        node = done[place]
        if groups[node] == node and depths[node]:
            edges[kept, 0], edges[kept, 1], kept = parents[node], node, kept + 1
    return finished, kept
