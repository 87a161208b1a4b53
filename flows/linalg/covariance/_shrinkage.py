"""Shrinking a finished matrix towards a multiple of the identity.

With S the covariance at divisor n, T its trace and F its squared Frobenius norm, the weight of the
target (T/p)I is scikit-learn's:

    OAS          min(1, (F + T²) / ((n + 1)(F - T²/p)))
    Ledoit-Wolf  min(1, (Q/n - F) / (n(F - T²/p))), where Q sums |x - mean|⁴ over the rows

F takes a pass over the matrix, and Q one over the input. Both are summed in units of T/p, so they
cannot overflow. Variables whose results are NaN are left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....chunked.arrays import ChunkedArray, Source, spans, whole_grains
from ....clusters.device import view
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage, shares, unit_count
from ...core import Context
from ._plan import CovPlan
from ._problem import CovProblem
from ._shape import Shape

MatrixTile = tuple[int, int, int]  # a matrix, and a tile's two strips
RowRange = tuple[int, int, range]  # a matrix, one of its classes, and some rows of that


@dataclass(frozen=True)
class ShrinkPlan:
    rule: str | float
    norms: Stage | None
    rows: Stage | None
    shrink: Stage

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in (self.norms, self.rows, self.shrink) if stage)


def plan_shrinking(
    rule: str | float, shape: Shape, tiles: CovPlan, budget: Budget
) -> ShrinkPlan | None:
    side, variables = tiles.layout.tile // shape.expansion, shape.columns // shape.expansion
    size, diagonals = side * side * shape.result.itemsize, 64 * variables
    each = 8 * side * side * 8 + shape.source.overhead(size) + diagonals
    threads = max(1, min(budget.threads, budget.host_room // (2 * (size + each))))
    buffers = Buffers(inbound=Ring(threads, size), loose=threads * each)
    nbytes = len(shape.matrices) * variables * variables * shape.result.itemsize
    units = min(unit_count(nbytes, budget.on_cpu()), len(shape.matrices) * tiles.strips)
    norms = rows = None
    if isinstance(rule, str):
        norms = Stage("cov norm", units, buffers, nbytes // 2)
    if rule == "ledoit-wolf":
        read = sum(shape.counts) * shape.columns * shape.source.dtype.itemsize
        ring = budget.on_cpu().ring(min(2 * read, 4 << 20), shape.source.overhead)
        loose = ring.slots * (shape.source.overhead(ring.size) + ring.size // 2) + diagonals
        count = unit_count(read, budget.on_cpu())
        rows = Stage("cov row norms", count, Buffers(inbound=ring, loose=loose), read)
    plan = ShrinkPlan(rule, norms, rows, Stage("cov shrink", units, buffers, nbytes // 2, nbytes))
    return plan if all(budget.holds(stage.buffers) for stage in plan.stages) else None


def shrink(context: Context, plan: ShrinkPlan, plain: CovProblem, final: CovProblem) -> list[float]:
    """Deliver the `plain` problem's matrices to the `final` one, shrunk. Returns their weights."""
    matrices, strips = range(len(plain.shape.matrices)), range(plain.plan.strips)
    tiles = [(matrix, i, j) for matrix in matrices for i in strips for j in range(i + 1)]
    dealt = shares(tiles, plan.shrink.units)
    if plan.norms:
        found = context.executor.run(plan.norms, [partial(_norms, plain, each) for each in dealt])
        weights = _estimated(context, plan, plain, np.sum(found, axis=0))
    else:
        weights = [float(plan.rule)] * len(matrices)
    context.executor.run(plan.shrink, [partial(_shrink, plain, final, weights, e) for e in dealt])
    return weights


def _estimated(
    context: Context, plan: ShrinkPlan, problem: CovProblem, norms: np.ndarray
) -> list[float]:
    """`norms` has F and p for each matrix. In these units, T is p."""
    norm, variables = norms.T
    rows = np.array([sum(problem.counts(matrix)) for matrix in range(len(norms))])
    if plan.rows:
        parts: list[list[RowRange]] = [[] for _ in range(plan.rows.units)]
        for matrix, classes in enumerate(problem.shape.matrices):
            for index in classes:
                cut = shares(range(problem.shape.counts[index]), len(parts))
                for part, span in zip(parts, cut, strict=True):
                    part.append((matrix, index, range(span[0], span[-1] + 1) if span else range(0)))
        units = [partial(_fourth_powers, problem, part) for part in parts]
        fourth = np.sum(context.executor.run(plan.rows, units), axis=0)
        error, spread = fourth / np.maximum(rows, 1) - norm, rows * (norm - variables)
    else:
        error, spread = norm + variables**2, (rows + 1) * (norm - variables)
    weights = np.divide(error, spread, out=np.zeros(len(norms)), where=spread > 0)
    weights[(spread <= 0) & (variables > 1) & (plan.rows is None)] = 1  # it is the target already
    return np.clip(weights, 0, 1).tolist()


def _statistic(problem: CovProblem, name: str, index: int) -> np.ndarray:
    array = ChunkedArray.open(problem.store / name)
    values = np.empty((1, array.shape[-1]), array.dtype)
    array.read(*((values, index) if len(array.shape) == 2 else (values[0], 0)))
    return values[0]


def _target(problem: CovProblem, matrix: int) -> tuple[float, np.ndarray]:
    """The mean of a matrix's diagonal, and which variables count towards it."""
    variances = _statistic(problem, "variances", matrix)
    if problem.measure.corr:
        return 1.0, np.isfinite(variances) & (variances > 0)
    defined = np.isfinite(variances)
    return (float(variances[defined].mean()) if defined.any() else 0.0), defined


def _read_tile(problem: CovProblem, tile: MatrixTile, slot: np.ndarray) -> np.ndarray:
    rows, columns = (problem.measure.variables_of(problem.plan.columns_of(s)) for s in tile[1:])
    values = view(slot, (len(rows), len(columns)), problem.shape.result)
    problem.matrix(tile[0]).read(values, rows.start, columns.start)
    return values.astype(np.result_type(values.dtype, "float64"), copy=False)


def _norms(problem: CovProblem, tiles: Sequence[MatrixTile], space: Workspace) -> np.ndarray:
    def measure(tile: MatrixTile, slot: np.ndarray) -> tuple[float, int]:
        matrix, i, j = tile
        target, defined = _target(problem, matrix)
        sizes = np.abs(_read_tile(problem, tile, slot)) / (target or 1)
        norm = np.square(sizes, out=sizes).sum(where=np.isfinite(sizes))
        return (norm if i == j else 2 * norm), int(defined.sum()) if i == 0 else 0

    found = np.zeros((len(problem.shape.matrices), 2))
    for done, (tile, own) in enumerate(zip(tiles, space.pipeline.map(measure, tiles), strict=True)):
        found[tile[0]] += own
        space.progress(done / len(tiles))
    return found


def _fourth_powers(problem: CovProblem, parts: Sequence[RowRange], space: Workspace) -> np.ndarray:
    """Q for each matrix, over these rows."""
    found, room = np.zeros(len(problem.shape.matrices)), space.buffers.inbound.size // 8
    for done, (matrix, index, rows) in enumerate(parts):
        target, defined = _target(problem, matrix)
        if not rows or not target or not defined.any():
            continue
        variances = _statistic(problem, "variances", matrix) if problem.measure.corr else target
        units = np.where(defined, variances, np.inf) * problem.freedom(matrix)
        scales = np.repeat(np.sqrt(sum(problem.counts(matrix)) / units), problem.measure.expansion)
        means = _statistic(problem, "means", index).view("float64")
        source = problem.measure.expand(problem.sources[index], index)
        width = min(source.shape[1], 2048)
        height = whole_grains(room // width, source.grain[0])
        work = partial(_band_powers, source, means * problem.measure.center, scales, width)
        for powers in space.pipeline.map(work, spans(rows.start, rows.stop, height)):
            found[matrix] += powers
            space.progress(done / len(parts))
    return found


def _band_powers(
    source: Source,
    means: np.ndarray,
    scales: np.ndarray,
    width: int,
    band: tuple[int, int],
    slot: np.ndarray,
) -> float:
    squares = np.zeros(band[1] - band[0])
    for left, right in spans(0, len(means), width):
        source.read(values := view(slot, (len(squares), right - left), "float64"), band[0], left)
        with np.errstate(invalid="ignore"):
            values -= means[left:right]
            values *= scales[left:right]
        values[:, scales[left:right] == 0] = 0
        squares += np.einsum("ij,ij->i", values, values)
    return float(np.square(squares).sum())


def _shrink(
    plain: CovProblem,
    final: CovProblem,
    weights: Sequence[float],
    tiles: Sequence[MatrixTile],
    space: Workspace,
) -> None:
    def deliver(tile: MatrixTile, slot: np.ndarray) -> None:
        matrix, i, j = tile
        values, weight = _read_tile(plain, tile, slot), weights[matrix]
        diagonal = values.diagonal().copy()
        values *= 1 - weight
        if i == j:
            np.fill_diagonal(values, diagonal + weight * (_target(plain, matrix)[0] - diagonal))
        final.deliver(matrix, (i, j), values)

    for done, _ in enumerate(space.pipeline.map(deliver, tiles)):
        space.progress(done / len(tiles))
