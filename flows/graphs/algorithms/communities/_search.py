"""What both methods do on a worker: sweeps in which nodes choose labels, and modularity."""

from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from .....chunked import Graph
from .....clusters.device import Array
from .....clusters.memory import Buffer
from ...engine import Engine, Vector
from ...rows import EMPTY, RoomLayout, RowRoom, Rows, RowSpec
from .._labels import TREE_TOTALS
from ._kernels import community_kernels
from ._state import REFINE, Labelling, Turn

VECTORS = (
    *(Vector(name, "uint32") for name in ("nodes", "communities", "parts")),
    *(Vector(name, "int64") for name in ("volumes", "totals")),
    Vector("moves", "int64", 2),
    *(Vector(name, "uint8") for name in ("active", "woken")),
)
ARRAYS = Buffer("count", (2,), "int64"), TREE_TOTALS
TRADED = "moves", "woken", "volumes"
_GAIN_UNIT = 2.0**-48


@dataclass(frozen=True)
class CommunityProblem:
    graph: Graph
    rows: RowSpec  # with the weights that modularity counts
    layout: RoomLayout
    resolution: float
    iterations: int
    seed: int


class Sweep(NamedTuple):
    moves: int  # that nodes chose
    gain: (
        float  # in modularity, had each been the only one; over the resolution, if that is above 1
    )


class Search:
    """Every worker has all the labels. Each chooses for its own nodes, and all make every move."""

    def __init__(self, problem: CommunityProblem, engine: Engine) -> None:
        self.problem, self.engine, self.arrays = problem, engine, engine.space.arrays
        self.room = RowRoom(engine, problem.rows, problem.layout)
        self.kernels = community_kernels(engine.space.device)
        self.volume = 0  # the whole graph's

    def gather(self) -> Rows:
        """The graph's rows, with each vertex's total weight in `volumes`. A loop counts twice."""
        spec, volumes = self.problem.rows, self.arrays["volumes"]
        volumes.fill(0)
        rows = self.room.gather(spec, loops=volumes)
        volumes *= 2 // len(spec.sides)
        rows.visit(partial(self.kernels.weigh, self.arrays["nodes"][:0], volumes))
        self.engine.exchange.combine("volumes", np.add)
        self.volume = int(volumes.sum())
        return rows

    def sweep(self, rows: Rows, rule: int, turns: int, wakes: bool, *occasion: object) -> Sweep:
        """Let each active node choose once, in one of so many turns.

        The seed and the `occasion` decide who has which turn. If it `wakes`, only those near a move
        are active afterwards. Otherwise all are, but in refining.
        """
        arrays, exchange = self.arrays, self.engine.exchange
        labels = arrays["parts" if rule == REFINE else "communities"]
        names = "communities", "volumes", "totals", "active", "woken", "lengths", "moves", "count"
        state = Labelling(labels, *(arrays[name] for name in names))
        salt = Random(f"{self.problem.seed} {rule} {occasion}").getrandbits(62)
        penalty = self.problem.resolution / self.volume if self.volume else 0.0
        unit = _GAIN_UNIT * max(1, self.problem.resolution) * (self.volume / 2 or rows.nodes)
        state.woken[: rows.nodes].fill(not wakes)
        state.firsts[: rows.nodes].fill(EMPTY)
        moved = gained = 0
        for number in range(turns):
            state.count.fill(0)
            turn = Turn(rule, penalty, unit, int(wakes), salt, number, turns)
            choose = partial(self.kernels.choose, state, turn)
            rows.visit(choose, lambda first, last: bool(state.active[first:last].any()))
            count, gain = state.count.tolist()
            words, end = state.moves.reshape(-1), 2 * count
            for theirs in exchange.lists(words[:end]) if rows.shared else ():
                words[end : end + len(theirs)] = theirs
                end += len(theirs)
            self.kernels.apply(state, rule, state.moves[: end // 2])
            moved, gained = moved + end // 2, gained + gain
        if rule != REFINE:
            if rows.shared and wakes:
                exchange.combine("woken", np.maximum)
            state.active[: rows.nodes] = state.woken[: rows.nodes]
        return Sweep(moved, _GAIN_UNIT * (exchange.total(gained) if rows.shared else gained))

    def add_totals(self, labels: Array, nodes: int) -> Array:
        """Give each label the total of its nodes' volumes."""
        totals, volumes = self.arrays["totals"][:nodes], self.arrays["volumes"]
        totals.fill(0)
        for piece in self.room.pieces(nodes):
            self.engine.xp.add.at(totals, labels[piece], volumes[piece])
        return totals

    def number(self, labels: Array, nodes: int) -> None:
        """Give each node a label of its own."""
        for piece in self.room.pieces(nodes):
            labels[piece] = self.engine.xp.arange(piece.start, piece.stop, dtype="uint32")

    def modularity(self, rows: Rows, labels: Array) -> float:
        """Newman's, at the problem's resolution. With no weight at all, it is 0."""
        if not self.volume:
            return 0.0
        (leaving := self.arrays["totals"]).fill(0)
        rows.visit(partial(self.kernels.weigh, labels, leaving))
        cut = int(leaving.sum())
        cut = self.engine.exchange.total(cut) if rows.shared else cut
        totals = self.add_totals(labels, rows.nodes)
        pieces = self.room.pieces(rows.nodes)
        expected = sum(float(((totals[piece] / self.volume) ** 2).sum()) for piece in pieces)
        return 1 - cut / self.volume - self.problem.resolution * expected
