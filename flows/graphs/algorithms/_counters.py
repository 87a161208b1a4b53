"""How many vertices lie within each number of hops, by HyperLogLog counters (HADI, HyperANF).

A vertex's counter starts with itself. A hop takes the maximum of each register over the sources of
its edges: one pass. Registers do not affect one another, so they go through in slices that fit the
device, and wait in scratch between hops. The answer does not depend on the slices.
"""

import math
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....chunked.arrays import ChunkedArray
from ....chunked.fs import remove
from ....chunked.stores.graph import Adjacency
from ....clusters.device import Array
from ....clusters.memory import Buffer
from ..engine import Engine, GimvStep, Vector, Workload
from ._cpu import TALLY_BITS, TOP_RANK
from ._kernels import algorithm_kernels

_NARROWEST = 16  # registers
_UNION = GimvStep("value", "max", "uint8")


@dataclass(frozen=True)
class Counters:
    registers: int
    seed: int
    scratch: Path
    vectors: tuple[Vector, ...]  # the caller's own, which checkpoints keep too

    def workloads(self, stage: str, vertices: int, edges: Adjacency) -> list[Workload]:
        """From all the registers at once, down to the narrowest slices."""
        count, by_vertex = self.registers, (Vector("tallies", "uint64"), *self.vectors)
        return [
            Workload(
                stage,
                vertices,
                edges,
                (*by_vertex, *(Vector(name, "uint8", width) for name in ("registers", "gathered"))),
                (Buffer("changed", (1,), "uint32"),),
                temporaries=64,
                loose_on_device=8 * (count + 1),
                traded=("gathered",),
            )
            for width in (count >> halved for halved in range((count // _NARROWEST).bit_length()))
        ]


class CounterState(NamedTuple):
    """A checkpoint, at the end of a hop."""

    notes: Any
    hop: int
    width: int
    growing: list[int]  # each slice's first register


def saved_counters(engine: Engine) -> CounterState | None:
    """The checkpoint, unless this budget has other slices."""
    saved = engine.checkpoint.state
    return saved if saved and saved.width == engine.space.arrays["registers"].shape[1] else None


def size_estimator(problem: Counters, engine: Engine) -> Callable[[Array], Array]:
    """A function from counters' tallies to the numbers of vertices in them."""
    xp, count = engine.xp, problem.registers
    empty = xp.asarray([count * _sigma(zeros / count) for zeros in range(count + 1)])

    def sizes(tallies: Array) -> Array:
        """Ertl's estimator (arXiv 1702.01284), which needs no correction for small counts."""
        filled = (tallies & np.uint64((1 << TALLY_BITS) - 1)) * 2.0**-TOP_RANK
        return count**2 / (2 * math.log(2)) / (empty[tallies >> np.uint64(TALLY_BITS)] + filled)

    return sizes


def hops(
    problem: Counters, engine: Engine, notes: Any, saved: CounterState | None
) -> Iterator[int]:
    """Each hop that adds anything, with `tallies` up to date: from 0, or after the one `saved`.

    Checkpoints keep the caller's `notes` as they then are.
    """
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
    kept = "tallies", *(vector.name for vector in problem.vectors)
    hop = saved.hop + 1 if saved else 0
    vectors.fill("tallies", problem.registers << TALLY_BITS)
    for name in kept if saved else ():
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
            with checkpoint.saving(CounterState(notes, hop, width, list(growing))) as save:
                for name in kept:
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
