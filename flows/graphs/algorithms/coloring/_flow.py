"""Coloring and independent sets, on one worker.

The vertices are ranked, and then colored a window of ranks at a time (`_sweeps.py`). A sweep takes
a pass to count the lists, and a pass for each window: one window, if 4 bytes an edge fit.
"""

from functools import partial
from typing import Annotated, Literal, Unpack

from ....results import ColorResult, TableResult
from ....spec import Choice, PathLike, Switch, VertexOptions, Whole, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ..._open_graph import OpenGraph
from ._problem import NONE, ColoringProblem, choices_of
from ._row_filter import admit_sift, sift
from ._sweeps import solve_colors, solve_set


@flow("a color for each vertex, so that neighbours differ")
def color(
    data: object,
    out: PathLike | None = None,
    *,
    method: Annotated[
        Literal["greedy", "luby", "minmax", "hash"], Choice("how colors are chosen")
    ] = "greedy",
    distance: Annotated[
        int, Whole("2: so do neighbours' neighbours", "1|2", among=(1, 2), wanted="1 or 2")
    ] = 1,
    columns_of_matrix: Annotated[
        bool, Switch("color the columns of (row, column) entries instead")
    ] = False,
    recolor: Annotated[int, Whole("more sweeps, which may save colors")] = 0,
    seed: Annotated[int, Whole("fixes all that is random")] = 0,
    **options: Unpack[VertexOptions],
) -> ColorResult:
    """Give each vertex a color, so that neighbours differ.

    Direction, weights and repeated edges make no difference, and loops are ignored.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    method : {"greedy", "luby", "minmax", "hash"}, default="greedy"
        "greedy" takes the busiest vertices first, and usually needs the fewest colors. The others
        go in the order of a hash.
    distance : {1, 2}, default=1
        With 2, vertices that have a neighbour in common differ too.
    columns_of_matrix : bool, default=False
        Take the edges as a sparse matrix's (row, column) entries, and color its columns, so that
        those which share a row differ.
    recolor : int, default=0
        This many more sweeps, which often save colors and never add one.
    seed : int, default=0
        It fixes the result, whatever the device, the budget and the workers.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    ColorResult
        `vertex` and `color`, from 0 with no gaps. `facts` has the number of `colors`.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.color([(1, 2), (2, 3)]).to_arrow().to_pydict()
    {'vertex': [1, 2, 3], 'color': [1, 0, 1]}
    """
    sharing = sharing_of(distance, columns_of_matrix)
    with GraphJob("color", data, out, options) as job:
        opened = job.opened
        problem = ColoringProblem(opened.graph, opened.degrees, sharing, method, recolor, seed)
        matrix = sharing == "row"
        _report_loops(opened, problem)
        job.context.remark(_passes(problem))
        output = OutputColumn("color", "int64", "colors", null=NONE if matrix else None)
        solve, into = partial(solve_colors, problem), job.context.folders.spare if matrix else None
        plan = opened.admit(choices_of("color", problem), [output])
        sifting = admit_sift(opened) if matrix else None
        count = opened.run(plan, solve, [output], into)
        facts = {"colors": count, "method": method, "distance": 1 + problem.nets, "seed": seed}
        if sifting:
            facts["columns"] = sift(opened, sifting, keep_values=True)
            facts["colors"] = max(count, min(1, facts["columns"]))
        return job.finish_vertices(facts | {"recolor": problem.recolor}, ColorResult)


@flow()
def independent_set(
    data: object,
    out: PathLike | None = None,
    *,
    seed: Annotated[int, Whole()] = 0,
    **options: Unpack[VertexOptions],
) -> TableResult:
    """Find a maximal set of vertices in which no two share an edge.

    It is the first class of `color(method="luby")` with the same seed.

    Parameters
    ----------
    data : path, GraphResult or edge list
        A Graph store, or anything that `import_graph` takes, which is imported into scratch first.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    seed : int, default=0
        It fixes the result, whatever the device, the budget and the workers.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        `attributes`, a table to join on, and those of every flow: see `flows.Options`.

    Returns
    -------
    TableResult
        The set's ids, in the column `vertex`. `facts` has its `size`.

    Examples
    --------
    >>> from outcore import flows
    >>> triangle_and_pair = [(1, 2), (2, 3), (3, 1), (7, 8)]
    >>> flows.independent_set(triangle_and_pair).facts["size"]
    2
    """
    with GraphJob("independent-set", data, out, options) as job:
        opened = job.opened
        problem = ColoringProblem(opened.graph, opened.degrees, "edge", "luby", seed=seed)
        _report_loops(opened, problem)
        output = OutputColumn("color", "int64", "colors", null=NONE)
        plan = opened.admit(choices_of("independent set", problem), [output])
        sifting = admit_sift(opened)
        opened.run(plan, partial(solve_set, problem), [output], job.context.folders.spare)
        size = sift(opened, sifting, keep_values=False)
        return job.finish_vertices({"size": size, "seed": seed}, TableResult)


def sharing_of(distance: int, columns_of_matrix: bool) -> Literal["edge", "path", "row"]:
    if columns_of_matrix:
        return "row"
    return "path" if distance == 2 else "edge"


def _passes(problem: ColoringProblem) -> str:
    sweeps = (2 if problem.method == "minmax" else 1) + problem.recolor
    bands = " for every 64 colors" if problem.nets else ""
    return f"Sweeps: {sweeps}{bands}. Each takes two passes, and more where its lists do not fit."


def _report_loops(opened: OpenGraph, problem: ColoringProblem) -> None:
    if (loops := problem.degrees.counted.loops) and problem.sharing != "row":
        counted = f"{loops:,} loops" if loops > 1 else "1 loop"
        opened.context.notice(
            f"{opened.input.name}: ignored {counted}, since no vertex can differ from itself."
        )
