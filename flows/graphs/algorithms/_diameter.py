"""Effective radii and the effective diameter, by HyperLogLog counters (HADI, HyperANF).

A vertex's counter estimates how many vertices lie within h hops of it, itself included. A hop
takes the maximum of each register over the vertex's out-neighbours: one pass over the out-edges.
The hops run once to the end, which gives the totals, and then again until every vertex has passed
90% of its own. That costs up to twice the passes, and keeps nothing for each hop.

Registers do not affect one another, so they go through in slices that fit the device, and wait in
scratch between hops. The answer does not depend on the slices.
"""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

import numpy as np

from ....chunked.arrays import ChunkedArray
from ....chunked.fs import remove
from ....chunked.stores.graph import stored_edge_count
from ....clusters.device import Array
from ....clusters.memory import Buffer, power_of_two_below
from ...results import VertexResult
from ...spec import PathLike, VertexOptions, Whole, flow
from .._columns import OutputColumn
from .._job import GraphJob
from .._out_edges import out_edges
from ..engine import Engine, GimvStep, Vector, Workload
from ._cpu import TALLY_BITS, TOP_RANK
from ._kernels import algorithm_kernels

_SHARE = 0.9
_NARROWEST, _USUAL, _MOST = 16, 256, 4096  # registers
_UNION = GimvStep("value", "max", "uint8")
_KEPT = "tallies", "radii", "before", "goals"


@dataclass(frozen=True)
class _DiameterProblem:
    registers: int
    seed: int
    scratch: Path


class _DiameterState(NamedTuple):
    """A checkpoint, at the end of a hop."""

    again: bool
    hop: int
    pairs: list[float]
    width: int
    growing: list[int]  # each slice's first register


@flow("each vertex's effective radius, and the graph's effective diameter")
def diameter(
    data: object,
    out: PathLike | None = None,
    *,
    seed: Annotated[int, Whole("fixes all that is random")] = 0,
    registers: Annotated[
        int | None,
        Whole(
            "for each vertex (default: 256 or more)",
            among=[1 << bits for bits in range(4, 13)],
            wanted="a power of two, 16 to 4096",
        ),
    ] = None,
    **options: Unpack[VertexOptions],
) -> VertexResult:
    """Estimate each vertex's effective radius, and the graph's effective diameter.

    Each is the number of hops, along the edges and interpolated, that covers 90% of what can be
    reached. They come from HyperLogLog counters, and are normally within 10%.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    seed : int, default=0
        It fixes the result, whatever the device, the budget and the workers.
    registers : int, optional
        For each vertex: a power of two from 16 to 4096. Four times as many halve the error. By
        default 256, or more on small graphs.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    VertexResult
        `vertex` and `radius`. `facts` has `effective_diameter`, and the number of `pairs` within 0
        hops, 1 hop and so on.

    Examples
    --------
    >>> from outcore import flows
    >>> ring = [(vertex, (vertex + 1) % 10) for vertex in range(10)]
    >>> round(flows.diameter(ring).facts["effective_diameter"])
    8
    """
    seed %= 1 << 63
    with GraphJob("diameter", data, out, options) as job:
        opened = job.opened
        graph = opened.graph
        affordable = power_of_two_below((1 << 25) // (graph.vertices + stored_edge_count(graph)))
        count = int(registers or min(max(affordable, _USUAL), _MOST))
        edges = out_edges(opened).unweighted()
        by_vertex = [Vector("tallies", "uint64"), Vector("radii", "float64")]
        by_vertex += [Vector(name, "float32") for name in ("before", "goals")]
        choices = [
            Workload(
                "diameter",
                graph.vertices,
                edges,
                (*by_vertex, *(Vector(name, "uint8", width) for name in ("registers", "gathered"))),
                (Buffer("changed", (1,), "uint32"),),
                temporaries=64,
                loose_on_device=8 * (count + 1),
                traded=("gathered",),
            )
            for width in (count >> halved for halved in range((count // _NARROWEST).bit_length()))
        ]
        solve = partial(_solve, _DiameterProblem(count, seed, job.context.scratch / "registers"))
        pairs = opened.mine(choices, solve, [OutputColumn("radius", "float64", "radii")])
        effective = np.interp(_SHARE * pairs[-1], pairs, range(len(pairs)))
        facts = {"effective_diameter": float(effective), "hops": len(pairs) - 1}
        return job.finish_vertices(facts | {"registers": count, "seed": seed, "pairs": pairs})


def _solve(problem: _DiameterProblem, engine: Engine) -> list[float]:
    """Returns the number of pairs within 0 hops, 1 hop, and so on."""
    vectors, xp, count = engine.vectors, engine.xp, problem.registers
    empty = xp.asarray([count * _sigma(zeros / count) for zeros in range(count + 1)])

    def sizes(tallies: Array) -> Array:
        """Ertl's estimator (arXiv 1702.01284), which needs no correction for small counts."""
        filled = (tallies & np.uint64((1 << TALLY_BITS) - 1)) * 2.0**-TOP_RANK
        return count**2 / (2 * math.log(2)) / (empty[tallies >> np.uint64(TALLY_BITS)] + filled)

    saved: _DiameterState | None = engine.checkpoint.state
    if saved and saved.width != engine.space.arrays["registers"].shape[1]:
        saved = None  # this budget has other slices
    pairs = saved.pairs if saved else []
    if not (saved and saved.again):
        for hop in _hops(problem, engine, False, pairs, saved):
            pairs.append(float(sum(sizes(own).sum() for _, (own,) in vectors.pieces("tallies"))))
            engine.space.progress(0.5 - 0.5 / (1 + hop / 8), f"hop {hop}")
        for _, (tallies, goals) in vectors.pieces("tallies", "goals", changes=["goals"]):
            goals[...] = _SHARE * sizes(tallies)
        vectors.fill("radii", 0)
        saved = None

    changes = "before", "radii"
    for hop in _hops(problem, engine, True, pairs, saved):
        short = 0
        for _, (before, radii, tallies, goals) in vectors.pieces(
            *changes, "tallies", "goals", changes=changes
        ):
            now = sizes(tallies).astype("float32")
            if hop:  # a whole hop while short of the goal, and a part of the one that reaches it
                radii += xp.clip((goals - before) / xp.maximum(now - before, 1e-20), 0, 1)
            short, before[...] = short + (now < goals).sum(), now
        engine.space.progress(0.5 + 0.5 * hop / len(pairs), f"hop {hop} again")
        if not int(short):
            break
    return pairs


def _hops(
    problem: _DiameterProblem,
    engine: Engine,
    again: bool,
    pairs: list[float],
    saved: _DiameterState | None,
) -> Iterator[int]:
    """Each hop that adds anything, with `tallies` up to date: from 0, or after the one `saved`."""
    vectors, kernels, checkpoint = (
        engine.vectors,
        algorithm_kernels(engine.space.device),
        engine.checkpoint,
    )
    changed, width = engine.space.arrays["changed"], engine.space.arrays["registers"].shape[1]
    layout = (engine.vertices * width,), (engine.space.buffers.outbound.size,), np.dtype("uint8")
    folder = problem.scratch / uuid.uuid4().hex  # this task's own
    growing = {
        first: ChunkedArray.new(folder / str(first), *layout)
        for first in (saved.growing if saved else range(0, problem.registers, width))
    }
    changes, parking = ("registers", "tallies"), width < problem.registers
    hop = saved.hop + 1 if saved else 0
    vectors.fill("tallies", problem.registers << TALLY_BITS)
    for name in _KEPT if saved else ():
        checkpoint.restore(name)
    for first in growing if saved else ():
        checkpoint.restore("registers", str(first))
        if parking:
            vectors.store("registers", growing[first])

    while True:
        for first, place in list(growing.items()):
            if not hop:
                vectors.fill("registers", 0)
                for part, (own,) in vectors.windows("gathered", changes=["gathered"]):
                    kernels.count_self(own, part.start, first, problem.registers, problem.seed)
            else:
                if parking:
                    vectors.load("registers", place)
                engine.multiply(_UNION, "registers", "gathered")
            changed.fill(0)
            for _, arrays in vectors.windows("gathered", *changes, changes=changes):
                gathered, registers, tallies = arrays
                kernels.absorb(gathered, registers, tallies, changed)
            if not int(changed[0]):  # then it never will again
                del growing[first]
            elif parking:
                vectors.store("registers", place)
        if not growing:
            remove(folder)
            return
        yield hop
        if checkpoint.due:
            with checkpoint.saving(_DiameterState(again, hop, pairs, width, list(growing))) as save:
                for name in _KEPT:
                    save(name, name)
                for first, place in growing.items():
                    if parking:
                        vectors.load("registers", place)
                    save("registers", str(first))
        hop += 1


def _sigma(share: float) -> float:
    """Ertl's series for the share of registers that are still zero."""
    total, weight = share, 1.0
    while 0 < share < 1:
        share *= share
        total, weight = total + share * weight, 2 * weight
    return total
