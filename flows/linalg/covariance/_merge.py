"""Joining a matrix's parts, and an earlier result, in float64; and the variables' statistics."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....chunked.arrays import save_array
from ....clusters.executor import Workspace
from ._moments import Moments, join
from ._plan import RowPart
from ._problem import CovProblem


@dataclass(frozen=True)
class _Strip:
    classes: list[Moments]
    whole: Moments  # for pooled classes, only its squares mean anything
    between: np.ndarray


def unmerged(problem: CovProblem) -> list[tuple[int, int]]:
    """The (matrix, strip) of each row of tiles that no unit has finished alone."""
    finished = {part.matrix for part in problem.plan.parts if part.alone}
    matrices = (index for index in range(len(problem.shape.matrices)) if index not in finished)
    return [(matrix, strip) for matrix in matrices for strip in range(problem.plan.strips)]


def merge(
    problem: CovProblem, rows: Sequence[tuple[int, int]], first: bool, space: Workspace
) -> int:
    """Finish these rows of tiles.

    The `first` unit also writes the statistics, and returns how many variables have no mean.
    """
    parts: dict[int, list[RowPart]] = defaultdict(list)
    for part in problem.plan.parts:
        parts[part.matrix].append(part)

    done = 0

    def check() -> None:
        space.progress(done / len(rows))

    def merge_row(row: tuple[int, int], _: np.ndarray) -> None:
        matrix, i = row
        with np.errstate(all="ignore"):
            down = _strip(problem, matrix, parts[matrix], i)
            for j in range(i + 1):
                across = _strip(problem, matrix, parts[matrix], j) if j < i else down
                _merge_tile(problem, matrix, parts[matrix], (i, j), down, across, check)

    for _ in space.pipeline.map(merge_row, rows):
        check()
        done += 1
    with np.errstate(all="ignore"):
        return _write_statistics(problem, parts) if first else 0


def _strip(problem: CovProblem, matrix: int, parts: Sequence[RowPart], strip: int) -> _Strip:
    columns = problem.plan.columns_of(strip)
    classes = range(len(problem.sources)) if problem.shape.pooled else [matrix]
    found: dict[int, list[Moments]] = {index: [] for index in classes}
    for part in parts:
        for (index, _), moments in zip(
            part.segments, problem.load_moments(part, strip), strict=True
        ):
            found[index].append(moments)
    if earlier := problem.earlier:
        for index in filter(earlier.count, classes):
            found[index].append(earlier.moments(index, columns, problem.measure))

    nothing = Moments.empty(len(columns)), np.zeros((0, len(columns)))
    joined = [join(each, problem.measure.centred) if each else nothing for each in found.values()]
    whole = replace(joined[0][0], squares=np.sum([each.squares for each, _ in joined], axis=0))
    return _Strip([each for each, _ in joined], whole, np.concatenate([rows for _, rows in joined]))


def _merge_tile(
    problem: CovProblem,
    matrix: int,
    parts: Sequence[RowPart],
    tile: tuple[int, int],
    down: _Strip,
    across: _Strip,
    check: Callable[[], None],
) -> None:
    rows, columns = map(problem.plan.columns_of, tile)
    total, partial = down.between.T @ across.between, np.empty((len(rows), len(columns)))
    for part in parts:
        problem.partial_tiles(part).read(partial, rows.start, columns.start)
        total += partial
    if problem.earlier:
        total += problem.earlier.tile(matrix, rows, columns, problem.measure)
    if rows == columns:
        total = np.where(np.tri(len(rows), dtype=bool), total, total.T)
        np.fill_diagonal(total, down.whole.squares)
    values = problem.fold(matrix, tile, total, (down.whole, across.whole), check)
    problem.deliver(matrix, tile, values)


def _write_statistics(problem: CovProblem, parts: dict[int, list[RowPart]]) -> int:
    arrays: dict[str, np.ndarray] = {}
    for matrix, classes in enumerate(problem.shape.matrices):
        freedom = problem.freedom(matrix)
        for strip in range(problem.plan.strips):
            found = _strip(problem, matrix, parts[matrix], strip)
            at = slice(strip * problem.side, (strip + 1) * problem.side)
            for index, moments in zip(classes, found.classes, strict=True):
                moments = replace(moments, squares=found.whole.squares)
                for name, values in problem.measure.statistics(moments, freedom, index, at).items():
                    if name not in arrays:
                        arrays[name] = np.empty(
                            (len(problem.sources), problem.variables), values.dtype
                        )
                    arrays[name][index, at] = values
    for name, values in arrays.items() if not problem.edges else ():
        by_class = problem.layered or (problem.shape.pooled and name != "variances")
        save_array(problem.store / name, values if by_class else values[0])
    undefined = ~np.isfinite(arrays["means"]) & (arrays["counts"] > 0)
    return int(undefined.any(axis=0).sum())
