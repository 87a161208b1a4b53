"""Gathering lists for as many vertices as fit, in order of rank, by one pass for each window.

A vertex lists the ranks of its neighbours that come before it, or else its nets. The passes take
edges in any order and from any tier, so a directed graph needs no out-edges.
"""

from collections.abc import Iterator
from functools import partial

from .....chunked.arrays import spans
from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from ...engine import Engine
from ._kernels import coloring_kernels
from ._problem import ColoringProblem, Window


def windows(
    problem: ColoringProblem, engine: Engine, ranks: Array, first: int = 0
) -> Iterator[Window]:
    """Each window from rank `first` on, with its states at 0. Later ones hold lists' lengths."""
    kernels, work = coloring_kernels(engine.space.device), engine.space.arrays["work"]
    states, reach = engine.space.arrays["states"], _reach(problem, engine, ranks)

    def gather(first: int, stop: int, lists: Array) -> None:
        def wanted(partition: Partition) -> bool:
            lowest, highest = reach[partition]
            return lowest < stop and first <= highest

        into = ranks, first, stop, states, lists
        if problem.sharing == "path":
            kernels.list_selves(*into)
        list_edges = partial(kernels.list_edges, problem.nets, problem.mirrored, *into)
        engine.visit(list_edges, wanted if reach else None)

    if not first:
        states.fill(0)
        gather(0, engine.vertices, work[:0])
    while first < engine.vertices:
        stop, entries = _lay_out(engine, first)
        if entries:
            gather(first, stop, work)
        ends = work[entries : entries + stop - first]
        ends[...] = states[first:stop]
        states[first:stop].fill(0)
        yield Window(first, ends, work)
        first = stop


def _reach(
    problem: ColoringProblem, engine: Engine, ranks: Array
) -> dict[Partition, tuple[int, int]]:
    """The span of each partition's targets' ranks, where that can save reading it."""
    partitions = engine.edges.partitions if engine.plan.streamed and not problem.mirrored else ()
    rows = {p: ranks[p.target_start : p.target_stop] for p in partitions}
    return {partition: (int(own.min()), int(own.max())) for partition, own in rows.items()}


def _lay_out(engine: Engine, first: int) -> tuple[int, int]:
    """Turn the lengths that fit into places. Returns where the window stops, and its entries."""
    states, room, xp = engine.space.arrays["states"], len(engine.space.arrays["work"]), engine.xp
    entries = 0
    for start, stop in spans(first, engine.vertices, min(engine.plan.piece, room)):
        ends = xp.cumsum(states[start:stop], dtype="int64") + entries
        fit = int((ends + xp.arange(start - first, stop - first) < room).sum())
        if fit:
            states[start : start + fit] = ends[:fit] - states[start : start + fit]
            entries = int(ends[fit - 1])
        if start + fit < stop:
            return start + fit, entries
    return engine.vertices, entries
