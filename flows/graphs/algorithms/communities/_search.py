"""What both methods do on a worker: sweeps in which nodes choose labels, and modularity."""

from dataclasses import dataclass
from functools import partial
from random import Random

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
ARRAYS = Buffer("count", (1,), "int64"), TREE_TOTALS
TRADED = "moves", "woken", "volumes"


@dataclass(frozen=True)
class CommunityProblem:
    graph: Graph
    rows: RowSpec  # with the weights that modularity counts
    layout: RoomLayout
    resolution: float
    iterations: int
    seed: int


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

    def sweep(self, rows: Rows, rule: int, turns: int, *occasion: object) -> int:
        """Let each active node choose once, in one of so many turns. Returns how many would move.

        The seed and the `occasion` decide who has which turn.
        """
        arrays, exchange = self.arrays, self.engine.exchange
        labels = arrays["parts" if rule == REFINE else "communities"]
        names = "communities", "volumes", "totals", "active", "woken", "lengths", "moves", "count"
        state = Labelling(labels, *(arrays[name] for name in names))
        salt = Random(f"{self.problem.seed} {rule} {occasion}").getrandbits(62)
        penalty, moved = self.problem.resolution / self.volume if self.volume else 0.0, 0
        state.woken[: rows.nodes].fill(0)
        state.firsts[: rows.nodes].fill(EMPTY)
        for number in range(turns):
            state.count.fill(0)
            choose = partial(self.kernels.choose, state, Turn(rule, penalty, salt, number, turns))
            rows.visit(choose, lambda first, last: bool(state.active[first:last].any()))
            words, end = state.moves.reshape(-1), 2 * int(state.count[0])
            for theirs in exchange.lists(words[:end]) if rows.shared else ():
                words[end : end + len(theirs)] = theirs
                end += len(theirs)
            self.kernels.apply(state, rule, state.moves[: end // 2])
            moved += end // 2
        if rule != REFINE:
            if rows.shared:
                exchange.combine("woken", np.maximum)
            state.active[: rows.nodes] = state.woken[: rows.nodes]
        return moved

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
