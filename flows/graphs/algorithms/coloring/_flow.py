"""Coloring and independent sets, on one worker.

The vertices are ranked, and then colored a window of ranks at a time (`_sweeps.py`). A sweep takes
a pass to count the lists, and a pass for each window: one window, if 4 bytes an edge fit.
"""

from functools import partial
from typing import Annotated, Literal, Unpack

from ....results._table_results import ColorResult, TableResult
from ....spec import Choice, GraphOptions, PathLike, Switch, Whole, flow
from ..._columns import OutputColumn
from ..._job import GraphJob
from ._problem import NONE, ColoringProblem, choices_of
from ._sifting import sift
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
    **options: Unpack[GraphOptions],
) -> ColorResult:
    """A color from 0 for each vertex, so that neighbours differ, whichever way their edge runs.

    With `distance=2`, so do vertices that have a neighbour in common. With `columns_of_matrix`, the
    edges are a sparse matrix's (row, column) entries, and columns that share a row differ.
    `recolor` more sweeps often save colors, and never add one. The `seed` alone fixes the result.
    """
    sharing = sharing_of(distance, columns_of_matrix)
    with GraphJob("color", data, out, options) as job:
        problem = ColoringProblem(job.graph, job.degrees, sharing, method, recolor, seed)
        matrix = sharing == "row"
        _report_loops(job, problem)
        job.remarks.append(_passes(problem))
        output = OutputColumn("color", "int64", "colors", null=NONE if matrix else None)
        solve, into = partial(solve_colors, problem), job.folders.spare if matrix else None
        count = job.mine(choices_of("color", problem), solve, [output], into)
        facts = {"colors": count, "method": method, "distance": 1 + problem.nets, "seed": seed}
        if matrix:
            facts["columns"] = sift(job, keep_values=True)
            facts["colors"] = max(count, min(1, facts["columns"]))
        return job.finish_vertices(facts | {"recolor": problem.recolor}, ColorResult)


@flow()
def independent_set(
    data: object,
    out: PathLike | None = None,
    *,
    seed: Annotated[int, Whole()] = 0,
    **options: Unpack[GraphOptions],
) -> TableResult:
    """The ids, as the column `vertex`, of a maximal set in which no two vertices share an edge.

    It is the first class of `color(method="luby")` with this seed.
    """
    with GraphJob("independent-set", data, out, options) as job:
        problem = ColoringProblem(job.graph, job.degrees, "edge", "luby", seed=seed)
        _report_loops(job, problem)
        output = OutputColumn("color", "int64", "colors", null=NONE)
        choices = choices_of("independent set", problem)
        job.mine(choices, partial(solve_set, problem), [output], job.folders.spare)
        size = sift(job, keep_values=False)
        return job.finish_vertices({"size": size, "seed": seed}, TableResult)


def sharing_of(distance: int, columns_of_matrix: bool) -> Literal["edge", "path", "row"]:
    return "row" if columns_of_matrix else "path" if distance == 2 else "edge"


def _passes(problem: ColoringProblem) -> str:
    sweeps = 1 + (problem.method == "minmax") + problem.recolor
    bands = " for every 64 colors" * problem.nets
    return f"Sweeps: {sweeps}{bands}. Each takes two passes, and more where its lists do not fit."


def _report_loops(job: GraphJob, problem: ColoringProblem) -> None:
    if (loops := problem.degrees.counted.loops) and problem.sharing != "row":
        job.notice(
            f"{job.name}: ignored {loops:,} loop{'s' * (loops > 1)}, since no vertex can differ "
            "from itself."
        )
