"""Joining a matrix's parts, and an earlier result, in float64; and the variables' statistics."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....chunked.arrays import save_array
from ....clusters.executor import Workspace
from ._measures import Pairwise, Statistics
from ._moments import Moments, join
from ._pair_moments import join_pairs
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
    return [(matrix, strip) for matrix in matrices for strip in problem.plan.down]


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
            for j in problem.plan.across[: i + 1]:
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
    if (earlier := problem.earlier) and not isinstance(problem.measure, Pairwise):
        for index in classes:
            if earlier.weight(index).total:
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
        problem.load_partial(part, tile, partial)
        total += partial
    if problem.earlier and not isinstance(problem.measure, Pairwise):  # those join pair by pair
        total += problem.earlier.tile(matrix, rows, columns, problem.measure)
    if rows == columns:
        total = np.where(np.tri(len(rows), dtype=bool), total, total.T)
        np.fill_diagonal(total, down.whole.squares)
    problem.complete(matrix, tile, total, (down.whole, across.whole), check)


def _statistics(
    problem: CovProblem, index: int, moments: Moments, freedom: float, at: range
) -> Statistics:
    """Of a class, for the variables `at`."""
    measure, earlier = problem.measure, problem.earlier
    if not isinstance(measure, Pairwise):
        return measure.statistics(moments, freedom, problem.count(index))
    singles, centres = measure.singles(moments), measure.centres[index, at.start : at.stop]
    if earlier and earlier.count(index):
        moves = earlier.centres(index, at) - centres
        join_pairs(singles, earlier.singles(index, at), moves, np.zeros(1), measure.center)
    return measure.statistics_of(singles, centres)


def _write_statistics(problem: CovProblem, parts: dict[int, list[RowPart]]) -> int:
    arrays: dict[str, np.ndarray] = {}
    for matrix, classes in enumerate(problem.shape.matrices):
        freedom = problem.freedom(matrix)
        for strip in range(problem.plan.strips):
            found = _strip(problem, matrix, parts[matrix], strip)
            at = problem.measure.variables_of(problem.plan.columns_of(strip))
            for index, moments in zip(classes, found.classes, strict=True):
                moments = replace(moments, squares=found.whole.squares)
                for name, values in _statistics(problem, index, moments, freedom, at).items():
                    if name not in arrays:
                        arrays[name] = np.empty(
                            (len(problem.sources), problem.variables), values.dtype
                        )
                    arrays[name][index, at.start : at.stop] = values
    for name, values in arrays.items():
        by_class = problem.layered or (problem.shape.pooled and name != "variances")
        values = values if by_class else values[0]
        if problem.others:
            save_array(problem.store / f"row_{name}", values[..., problem.others :])
        save_array(problem.store / name, values[..., : problem.others or None])
    weighty = np.array([problem.weight(index).total > 0 for index in range(len(problem.sources))])
    undefined = ~np.isfinite(arrays["means"]) & (arrays["counts"] > 0) & weighty[:, None]
    return int(undefined.any(axis=0).sum())
