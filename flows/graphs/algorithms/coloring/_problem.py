"""What is to be colored, and the memory that it takes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .....chunked import Graph
from .....chunked.stores.graph import in_edges, stored_edge_count
from .....clusters.device import Array
from .....clusters.memory import Buffer
from ....sorting import work_bytes
from ...build import Degrees
from ...engine import Vector, Workload

# How a vertex picks its color, given those of the vertices before it: the smallest that is free;
# one above the highest; or a free slot of a table of 32, and one above the highest if that is full.
SMALLEST, ABOVE, REUSED = range(3)

FINAL = 1 << 31  # in a vertex's state, beside its color; without it, the state is a lower bound
NONE = 0xFFFFFFFF  # in place of a rank, a key or a color
BAND = 64  # colors that a net's word has bits for

RANKING_BYTES = 36  # for each vertex of a piece that is being sorted
_LEAST_WORDS, _MOST_WORDS = 1 << 12, (1 << 31) - 2


class Window(NamedTuple):
    """The vertices from rank `first` on. Each one's list runs up to its entry in `ends`."""

    first: int
    ends: Array
    lists: Array


@dataclass(frozen=True)
class ColoringProblem:
    """Two vertices must differ if they share an edge, a path of two edges, or a matrix's row.

    The last two are *nets*: sets whose members must all differ. A net is a vertex with its
    neighbours, or a row. A vertex then lists its nets, and the pairs in them are never formed.
    """

    graph: Graph
    degrees: Degrees
    sharing: Literal["edge", "path", "row"]
    method: str = "greedy"
    recolor: int = 0
    seed: int = 0

    @property
    def nets(self) -> bool:
        return self.sharing != "edge"

    @property
    def mirrored(self) -> bool:
        """Whether a stored edge also stands for its reverse."""
        return self.sharing != "row" and not self.graph.undirected

    @property
    def repeats(self) -> bool:
        """Whether a vertex may meet one neighbour several times."""
        return self.mirrored or self.graph.duplicates == "keep"

    @property
    def pairs(self) -> int:
        """The most distinct pairs that the edges can make."""
        return stored_edge_count(self.graph) if self.sharing == "row" else self.graph.edges

    @property
    def longest_list(self) -> int:
        counted = self.degrees.counted
        return counted.most_in + (counted.most_out if self.mirrored else 0) + 1


def choices_of(stage: str, problem: ColoringProblem) -> list[Workload]:
    """From room for all the lists at once, down to room for the longest."""
    vertices = problem.graph.vertices
    vectors = [Vector("colors", "uint32"), Vector("states", "uint32")]
    if problem.nets or problem.method == "minmax":  # otherwise the colors replace the ranks
        vectors.append(Vector("ranks", "uint32"))
    if problem.nets:
        vectors += [Vector("words", "uint64"), Vector("owners", "uint32")]

    def workload(words: int) -> Workload:
        arrays = Buffer("work", (words + words % 2,), "uint32"), Buffer("counts", (4,), "uint32")
        edges = in_edges(problem.graph).unweighted()
        return Workload(stage, vertices, edges, tuple(vectors), arrays, temporaries=40, whole=True)

    lists = problem.pairs * (2 if problem.sharing == "path" else 1) + 2 * vertices
    ranking = (work_bytes("gpu", vertices, False) + 12 * vertices) // 4 + 64
    table = 4 * problem.pairs if problem.repeats and problem.method == "greedy" else 0
    least = max(problem.longest_list + 1, vertices // 4, _LEAST_WORDS)
    sizes = [max(least, min(max(lists, ranking, table), _MOST_WORDS))]
    while sizes[-1] > least:
        sizes.append(max(least, sizes[-1] * 7 // 8))
    return list(map(workload, sizes))
