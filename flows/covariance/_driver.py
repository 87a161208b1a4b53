"""The covariance of a matrix's columns.

Only the tiles of one triangle are computed, by SYRK and GEMM on centred panels, and each is written
twice. The input is read once if that triangle fits on the device, and otherwise once for each row
of blocks. Finished tiles are recorded, so a run that is killed resumes.
"""

from dataclasses import asdict
from functools import partial
from typing import Any, Unpack

import numpy as np

from ...chunked import InputError
from ...chunked._matrix import finish_matrix
from ...chunked._sources import Source
from .._checking import float_dtype, whole_number
from .._job import Job
from .._options import Options, PathLike
from .._reading import as_matrix
from .._results import MatrixResult
from .._writing import Extent
from ._merging import merge_strips, statistic
from ._plan import CovPlan, Layout, plan_cov
from ._tiles import Problem, compute_tiles


def cov(
    data: object,
    out: PathLike | None = None,
    *,
    ddof: int = 1,
    dtype: Any = None,
    **options: Unpack[Options],
) -> MatrixResult:
    """The covariance matrix of the columns of `data`; rows are observations.

    The divisor is `rows - ddof`. The result is float32 for float32 input and otherwise float64,
    unless `dtype` says which. A column with a missing value gives NaN.
    """
    ddof = whole_number(ddof, "--ddof", least=0)
    asked = None if dtype is None else float_dtype(dtype)
    with Job("cov", data, out, options, recipe={"ddof": ddof, "dtype": str(asked)}) as job:
        matrix = as_matrix(job)
        rows, columns = matrix.shape
        if matrix.dtype.kind == "c":
            raise InputError(f"{job.name} holds {matrix.dtype}, and cov takes real numbers.")
        if rows <= ddof:
            raise InputError(
                f"{job.name} has too few rows: {rows}, and --ddof {ddof} needs {ddof + 1} or more."
            )
        result = asked or np.dtype("float32" if matrix.dtype == np.float32 else "float64")
        plan = _admit(job, matrix._values, result)
        job.start()

        folders = job.folders
        problem = Problem(
            matrix._values, result, ddof, plan, folders.store, folders.state, folders.record
        )
        multiply, merge = plan.stages
        job.run(multiply, _unfinished(job, problem))
        shares = [range(plan.strips)[unit :: merge.units] for unit in range(merge.units)]
        if undefined := sum(job.run(merge, [partial(merge_strips, problem, s) for s in shares])):
            job.notice(
                f"{job.name} has missing or infinite values in {undefined:,} of its {columns:,} "
                "columns. Their covariances are NaN."
            )

        problem.result().write_metadata()
        for name in ("means", "variances", "counts"):
            statistic(problem, name).write_metadata()
        facts = {"variables": columns, "observations": rows, "ddof": ddof}
        finish_matrix(folders.store, matrix.names, {"flow": "cov", **facts})
        return job.finish(MatrixResult, facts | {"passes": plan.passes})


def _admit(job: Job, source: Source, dtype: np.dtype) -> CovPlan:
    """An interrupted run's tiles are kept, so the budget must hold tiles of their size."""
    record, columns = job.folders.record, source.shape[1]
    saved = None if job.planning else record.get("layout")
    saved = saved if any(record.entries("unit")) else None
    layout = saved and Layout(**saved)
    extent = Extent(columns, columns, columns * columns * dtype.itemsize, matrix=True)
    plan = job.admit(partial(plan_cov, source, dtype, layout), extent)
    tile = plan.layout.tile
    job.remarks.append(f"Tiles are {tile:,} x {tile:,}; passes over the input: {plan.passes:,}.")
    if not job.planning and layout is None:
        job.folders.clear_work()
        record.put("layout", asdict(plan.layout))
    return plan


def _unfinished(job: Job, problem: Problem) -> list[partial[None]]:
    recorded = {tuple(tile) for entry in problem.record.entries("unit") for tile in entry}
    done = {(split, i, j) for split, i, j in recorded if problem.finished(split, (i, j))}
    units = []
    for unit in problem.plan.units():
        if tiles := [tile for tile in unit.tiles if (unit.split, *tile) not in done]:
            units.append(partial(compute_tiles, problem, unit, tiles))
        else:
            job.units_resumed += 1
    return units
