"""Joining the ranges of rows by Chan's formula, in float64, and the columns' statistics."""

import numpy as np

from ...chunked._zarr import ChunkedArray
from ...clusters._workspace import Workspace
from ._cpu import copy_diagonal_tile
from ._tiles import Problem


def merge_moments(
    counts: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row is one part. Returns the whole's means and summed squares, and a matrix `between`.

    The whole's co-moments are the sum of the parts' and `between.T @ between`.
    """
    mean = counts / counts.sum() @ means
    between = np.sqrt(counts)[:, None] * (means - mean)
    return mean, squares.sum(axis=0) + (between * between).sum(axis=0), between


def statistic(problem: Problem, name: str) -> ChunkedArray:
    shape, chunks = (problem.plan.columns,), (problem.plan.layout.tile,)
    dtype = np.dtype("int64" if name == "counts" else "float64")
    return ChunkedArray.new(problem.store / name, shape, chunks, dtype)


def merge_strips(problem: Problem, strips: range, space: Workspace) -> int:
    """Finish these rows of tiles. Returns how many of their columns have no variance."""
    side, undefined = problem.plan.layout.tile, 0
    with np.errstate(all="ignore"):
        for done, i in enumerate(strips):
            means, squares, between = _moments(problem, i)
            statistic(problem, "means").write(means, i * side)
            statistic(problem, "variances").write(squares * problem.scale, i * side)
            statistic(problem, "counts").write(np.full(len(means), problem.plan.rows), i * side)
            undefined += int(np.isnan(squares).sum())
            for j in range(i + 1) if problem.plan.layout.splits > 1 else ():
                space.progress(done / len(strips))
                _merge_tile(problem, i, j, between, squares)
    return undefined


def _moments(problem: Problem, strip: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    plan = problem.plan
    columns = plan.columns_of(range(strip, strip + 1))
    parts = np.empty((3 * plan.layout.splits, len(columns)))
    problem.moments().read(parts, 0, columns.start)
    counts = np.array([len(plan.rows_of(split)) for split in range(plan.layout.splits)], np.int64)
    offsets, squares, between = merge_moments(counts, parts[1::3], parts[2::3])
    return parts[0] + offsets, squares, between


def _merge_tile(problem: Problem, i: int, j: int, between: np.ndarray, squares: np.ndarray) -> None:
    row, column = i * problem.plan.layout.tile, j * problem.plan.layout.tile
    total = between.T @ _moments(problem, j)[2]
    total *= problem.scale
    part = np.empty(total.shape, problem.dtype)
    for split in range(problem.plan.layout.splits):
        problem.tiles_of(split).read(part, row, column)
        total += part
    if i == j:
        copy_diagonal_tile(total, squares, problem.scale, part)
    else:
        part[...] = total
        problem.result().write(part.T, column, row)
    problem.result().write(part, row, column)
