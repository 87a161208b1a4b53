"""Which rows are made of a graph's edges, and the memory that they take."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....chunked.arrays import Source
from ....chunked.stores.graph import Adjacency
from ....clusters.memory import Budget, Buffer
from ..engine import Vector, Workload
from ._blocks import APPEND, SHORT

_LEAST_SLOTS = 1 << 12
_GOOD_SLOTS = {"cpu": 1 << 22, "gpu": 1 << 27}  # more would not be quicker, if all the rows stay
_ENTRIES_A_VERTEX = 3  # that always stay, unless they are contracted: a path takes too many passes


@dataclass(frozen=True)
class RowSpec:
    """A vertex's row has the sources of its edges in each of the `sides`, but for itself."""

    vertices: int
    sides: tuple[Adjacency, ...]
    degrees: tuple[Source, ...]  # for each side
    longest: int  # no vertex has more edges in all the sides together
    scratch: Path
    mode: int = APPEND
    width: int = 1
    scale: float = 1.0

    @property
    def edges(self) -> int:
        return sum(side.edges for side in self.sides)


@dataclass(frozen=True)
class RoomLayout:
    """How the engine's room is divided: tables, one block on its way, and the rows that stay."""

    least_slots: int
    good_slots: int
    width: int  # of the widest rows
    rows: int  # their bytes, if all stay
    sure: int  # bytes of rows that stay in any budget: on the device, or else pinned

    @property
    def slot_bytes(self) -> int:
        """A key, a sum, an entry, and a share of the marks."""
        return 4 + 8 + 4 * self.width + 1

    @property
    def most(self) -> int:
        return self.good_slots * self.slot_bytes + self.rows

    def slots_in(self, room: int, pinned: int) -> int:
        """Where rows must stream, larger tables mean fewer passes."""
        if room >= self.most:
            return self.good_slots
        slots = min((room - max(0, self.sure - pinned)) // 2 // self.slot_bytes, 1 << 30)
        return max(self.least_slots, slots // 64 * 64)


def row_workload(
    stage: str,
    spec: RowSpec,
    budget: Budget,
    vectors: Sequence[Vector],
    arrays: Sequence[Buffer] = (),
    traded: tuple[str, ...] = (),
    contracted_width: int = 0,
    loose: int = 0,
    halved: bool = False,
) -> tuple[Workload, RoomLayout]:
    """With a `contracted_width`, there is also room for the rows of groups of vertices.

    Workers share the rows if any vector is `traded`. They are `halved` if each edge will be in only
    one end's row.
    """
    vertices, edges = spec.vertices, spec.edges
    offered = edges if contracted_width else spec.longest
    least = _whole_marks(max(_LEAST_SLOTS, min(vertices, offered + offered // 2)))
    good = max(least, _whole_marks(min(edges + edges // 2, _GOOD_SLOTS[budget.device])))
    # The engine sizes its transfer buffers for this side's partitions.
    side = max(spec.sides, key=lambda side: max(map(side.size, side.partitions), default=0))
    workers = max(1, min(budget.workers if traded else 1, len(side.partitions)))
    entries = edges // 2 + 1 if halved else edges
    share = min(entries, edges // workers + spec.longest)
    nbytes = 4 * share * (spec.width + contracted_width)
    sure = 0 if contracted_width else 4 * min(share, _ENTRIES_A_VERTEX * vertices)
    layout = RoomLayout(least, good, max(spec.width, contracted_width), nbytes, sure)

    own = [
        Buffer("starts", (2 if contracted_width else 1, vertices + 1), "int64"),
        Buffer("queue", (2 + min(vertices, edges // SHORT),), "uint32"),
    ]
    workload = Workload(
        stage,
        vertices,
        side,
        (*vectors, Vector("lengths", "uint32")),
        (*arrays, *own),
        temporaries=40,
        loose=loose,
        once=True,
        whole=True,
        traded=traded and (*traded, "lengths"),
        room=(min(layout.most, least * layout.slot_bytes + sure), layout.most),
    )
    return workload, layout


def _whole_marks(slots: int) -> int:
    return -(-slots // 64) * 64
