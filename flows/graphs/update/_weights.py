"""What a snapshot records of its weights."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ....chunked import Graph
from ....chunked.stores.graph import (
    MAX_VERTICES,
    Weights,
    edge_weights,
    in_edges,
    plain_id,
    vertex_index,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, OneStage

_STEP = 1 << 14  # edges


def joined(old: Weights | None, new: Weights | None) -> Weights | None:
    if not old or not new:
        return old
    lightest = min(filter(None, [old.lightest, new.lightest]), key=lambda edge: edge[2])
    extremes = max(old.heaviest, new.heaviest), lightest
    return Weights(old.column, max(old.dtype, new.dtype), old.typical or new.typical, *extremes)


def after_deleting(context: Context, graph: Graph) -> Weights | None:
    """An extreme that would have a flow refuse the graph may be gone, so it is sought again."""
    weights = edge_weights(graph)
    if not weights or not weights.lightest:
        return weights
    if weights.lightest[2] >= 0 and math.isfinite(weights.heaviest * MAX_VERTICES):
        return weights

    def planner(budget: Budget) -> OneStage | None:
        nbytes = sum(map(in_edges(graph).size, in_edges(graph).partitions))
        stage = Stage("check weights", 1, Buffers(loose=64 * _STEP), nbytes)
        return OneStage(stage) if budget.holds(stage.buffers) else None

    return context.run(context.admit(planner).stage, [partial(_extremes, graph, weights)])[0]


def _extremes(graph: Graph, known: Weights, space: Workspace) -> Weights:
    least, edge, heaviest, seen = math.inf, None, 0.0, 0
    for ends, weights in in_edges(graph).decoded(_STEP):
        space.progress((seen := seen + len(ends)) / in_edges(graph).edges)
        if weights is not None and len(weights):
            heaviest = max(heaviest, float(weights.max()))
            if weights.min() < least:
                least, edge = float(weights.min()), ends[np.argmin(weights)]
    ids_of = vertex_index(graph).ids_of
    lightest = None if edge is None else (*map(plain_id, ids_of(edge).tolist()), least)
    return replace(known, heaviest=heaviest, lightest=lightest)
