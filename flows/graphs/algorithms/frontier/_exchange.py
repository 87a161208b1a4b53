"""A search on several workers. Each follows the edges of its own partitions; after a round they
trade the distances that fell, and so all go on from one state."""

import numpy as np

from .....chunked.arrays import spans
from .....clusters.device import Array
from ...engine import Engine
from ._state import QUEUED, REACHED, ROUNDS, UNREACHED, SearchState

SHARING_BYTES = 80  # for each vertex of a piece


def share_frontier(engine: Engine, state: SearchState) -> None:
    """Add the others' vertices to the next frontier, and count those that are newly reached."""
    xp, distances, counts = engine.xp, state.distances, state.counts.tolist()
    following = state.even_queue if counts[ROUNDS] % 2 else state.odd_queue
    own = length = counts[QUEUED]
    reached = counts[REACHED]
    step = min(engine.plan.piece, engine.space.buffers.outbound.size // (2 * distances.itemsize))
    for start, stop in spans(0, engine.exchange.most(own), step):
        vertices = following[min(start, own) : min(stop, own)]
        vertices = vertices[(state.lowered[vertices >> 5] & _bits(vertices)) != 0]
        pairs = xp.stack([vertices.astype(distances.dtype), distances[vertices]], axis=1)
        for theirs in engine.exchange.lists(pairs.reshape(-1)):
            vertices, offers = theirs[::2].astype(np.uint32), theirs[1::2]
            before = distances[vertices]
            reached += int((before == UNREACHED[distances.dtype.name]).sum())
            distances[vertices] = xp.minimum(before, offers)
            bits = _bits(vertices)
            new = (state.queued[vertices >> 5] & bits) == 0
            vertices, bits = vertices[new], bits[new]
            xp.add.at(state.queued, vertices >> 5, bits)  # each is there once, so this sets them
            following[length : length + len(vertices)] = vertices
            length += len(vertices)
    state.lowered.fill(0)
    state.counts[QUEUED], state.counts[REACHED] = length, reached


def _bits(vertices: Array) -> Array:
    return np.uint32(1) << (vertices & np.uint32(31))
