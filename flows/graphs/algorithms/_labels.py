"""Results that put each vertex in a group, which is labelled by one of the user's ids."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from ....chunked import Graph
from ....chunked.arrays import spans
from ....chunked.stores.graph import vertex_index
from ....clusters.device import Array, Load
from ....clusters.memory import Buffer
from .._columns import OutputColumn
from .._open_graph import OpenGraph
from .._spelling import plan_spelling
from ..engine import Engine, Workload
from ._kernels import algorithm_kernels

T = TypeVar("T")

TREE_TOTALS = Buffer("tree totals", (2,), "int64")  # which `label_trees` needs


def mine_labels(
    opened: OpenGraph, workload: Workload, solve: Callable[[Engine], T], column: str, vector: str
) -> T:
    """`OpenGraph.mine`, for a vector of ids."""
    context, ids = opened.context, vertex_index(opened.graph)
    spelling = ids.labels and context.admit(partial(plan_spelling, ids.column))
    aside = context.scratch / "places" if spelling else None
    value = opened.mine([workload], solve, [OutputColumn(column, "int64", vector, aside=aside)])
    if spelling:
        opened.columns[1] = spelling.run(context, opened.columns[1], context.store / column)
    return value


def label_trees(graph: Graph, engine: Engine, parents: Array, labels: Array) -> tuple[int, int]:
    """Label each vertex by the least id in its tree. Returns the trees, and the largest's size."""
    space, kernels = engine.space, algorithm_kernels(engine.space.device)
    totals = space.arrays[TREE_TOTALS.name]
    labels.fill(0)  # for now, each root's number of vertices
    totals.fill(0)
    kernels.measure_trees(parents, labels, totals)
    labels.fill(np.iinfo(np.int64).max)
    pieces = list(spans(0, graph.vertices, space.buffers.outbound.size // 16))

    def read(start: int, pair: np.ndarray) -> None:
        vertex_index(graph).ids.read(pair[0], start)
        vertex_index(graph).numbers.read(pair[1].view(np.uint32)[: pair.shape[1]], start)

    loads = (Load((2, b - a), labels.dtype, partial(read, a)) for a, b in pieces)
    for pair in space.pipeline.feed(loads):
        kernels.label_roots(parents, pair[1].view(np.uint32), pair[0], labels)
    kernels.label_members(parents, labels)
    count, largest = totals.tolist()
    return count, largest
