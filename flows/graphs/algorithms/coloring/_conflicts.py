"""Checking a coloring, in NumPy on the host. It shares no kernel with the coloring."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Unpack

import numpy as np

from .....chunked import InputError
from .....chunked.arrays import Source, read_all
from .....chunked.stores import bands
from .....chunked.stores.graph import in_edges, vertex_index
from .....clusters.executor import Workspace
from .....clusters.memory import Budget, Buffers, Stage
from ....core import OneStage
from ....spec import Data, GraphOptions, Switch, Whole, flow
from ..._job import GraphJob
from ..._open_graph import OpenGraph
from .._start_vector import StartSpec, join_result
from ._flow import sharing_of
from ._problem import ColoringProblem

_NO_COLOR = np.iinfo(np.int64).min
_PAIR_BYTES, _VERTEX_BYTES = 96, 32  # with their temporaries


@flow()
def check_coloring(
    data: object,
    coloring: Annotated[object, Data()],
    *,
    distance: Annotated[int, Whole(among=(1, 2), wanted="1 or 2")] = 1,
    columns_of_matrix: Annotated[bool, Switch()] = False,
    **options: Unpack[GraphOptions],
) -> int:
    """Count the conflicts in a coloring.

    They are the edges, loops aside, whose ends have one color. At `distance=2`, or among
    `columns_of_matrix`, they are each neighbourhood's or row's members beyond the first of a color.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    coloring : result, path or mapping
        A table of `vertex` and `color`, or a mapping from ids to integers. Every vertex needs one.
    distance : {1, 2}, default=1
        With 2, vertices that have a neighbour in common must differ too.
    columns_of_matrix : bool, default=False
        Take the edges as a sparse matrix's (row, column) entries, and the colors as its columns'.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        those of every flow, such as `memory` and `device`: see `flows.Options`.

    Returns
    -------
    int
        The number of conflicts, which is 0 for a proper coloring.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.check_coloring([(1, 2), (2, 3)], {1: 0, 2: 1, 3: 1})
    1
    """
    sharing = sharing_of(distance, columns_of_matrix)
    with GraphJob("check-coloring", data, None, options) as job:
        opened = job.opened
        problem = ColoringProblem(opened.graph, opened.degrees, sharing)
        colors = join_result(opened, coloring, StartSpec("coloring", ["color"], _NO_COLOR, "int64"))
        stage, room = _admit(opened, problem)
        return job.context.run(stage, [partial(_count, problem, colors, room)])[0]


def _admit(opened: OpenGraph, problem: ColoringProblem) -> tuple[Stage, int]:
    """The stage, and the pairs that it may hold."""
    graph, edges = problem.graph, in_edges(problem.graph).unweighted()
    held = _VERTEX_BYTES * graph.vertices + 2 * max(map(edges.size, edges.partitions), default=0)
    counted = problem.degrees.counted
    least = 1024 + (counted.most_in + counted.most_out if problem.nets else 0)
    most = 2 * edges.edges + graph.vertices if problem.nets else 1 << 18

    def planner(budget: Budget) -> OneStage | None:
        room = max(least, min(most, (budget.host_room - held) // _PAIR_BYTES))
        buffers = Buffers(loose=held + _PAIR_BYTES * room)
        stage = Stage("count conflicts", 1, buffers, sum(map(edges.size, edges.partitions)))
        return OneStage(stage) if budget.holds(buffers) else None

    stage = opened.context.admit(planner, last=True).stage
    return stage, (stage.buffers.loose - held) // _PAIR_BYTES


def _count(problem: ColoringProblem, stored: Source, room: int, space: Workspace) -> int:
    graph, colors = problem.graph, read_all(stored)
    _refuse_gaps(problem, colors)

    def edges() -> Iterator[np.ndarray]:
        """Rows of sources and of targets."""
        seen = 0
        for ends, _ in in_edges(graph).unweighted().decoded(min(room // 2, 1 << 18)):
            space.progress(
                (seen := seen + len(ends)) / in_edges(graph).edges, holding=colors.nbytes
            )
            yield ends.T

    if not problem.nets:
        count = sum(int(((colors[a] == colors[b]) & (a != b)).sum()) for a, b in edges())
        return count // 2 if graph.undirected else count

    sizes = read_all(problem.degrees.of("out_degrees")) + 1
    if problem.mirrored:
        sizes += read_all(problem.degrees.of("in_degrees"))
    totals, first, count = np.cumsum(sizes, out=sizes), 0, 0
    while first < graph.vertices:  # as many nets as fit
        stop = int(np.searchsorted(totals, room + (first and totals[first - 1]), "right"))
        own = np.arange(first, stop if problem.sharing == "path" else first, dtype=np.uint32)
        found = [np.stack([own, own])]
        for ends in edges():
            for pairs in (ends, ends[::-1]) if problem.mirrored else (ends,):
                found.append(pairs[:, (first <= pairs[0]) & (pairs[0] < stop)])
        nets, members = np.concatenate(found, axis=1)
        count, first = count + _repeats(nets, colors[members], members), stop
    return count


def _repeats(nets: np.ndarray, colors: np.ndarray, members: np.ndarray) -> int:
    order = np.lexsort((members, colors, nets))
    same_net, same_color, same_member = (np.diff(a[order]) == 0 for a in (nets, colors, members))
    return int((same_net & same_color & ~same_member).sum())


def _refuse_gaps(problem: ColoringProblem, colors: np.ndarray) -> None:
    graph, lacking, row = problem.graph, colors == _NO_COLOR, 0
    if problem.sharing == "row":
        lacking &= read_all(problem.degrees.of("in_degrees")) > 0
    for numbers in bands(vertex_index(graph).numbers, 1 << 14) if lacking.any() else ():
        if lacking[numbers].any():
            row += int(lacking[numbers].argmax())
            vertex = vertex_index(graph).column.read(row, row + 1)[0].as_py()
            raise InputError(f"the coloring has no color for vertex {vertex!r}. Each needs one.")
        row += len(numbers)
