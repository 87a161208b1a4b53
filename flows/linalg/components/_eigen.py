"""The eigensolver as an operation: the first worker solves, and all multiply."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked.arrays import Appender, ChunkedArray, Source
from ....chunked.fs import remove
from ....clusters.device import Array
from ....clusters.executor import Workspace
from ....clusters.memory import Stage, shares
from ....clusters.resume import Checkpoints, SavedState
from ...core import Context, run_together
from ..dense import load_matrix, send_array
from ._krylov import BlockKrylov, Spectrum
from ._operators import Covariance, SharedOperator, StreamedOperator
from ._plan import EigenPlan

_TIE = 1 - 1e-9  # entries this near the largest would trade places with it by rounding


@dataclass(frozen=True)
class EigenProblem:
    covariance: Covariance
    defined: np.ndarray  # which variables count. The vectors are NaN at the others
    wanted: int
    tol: float
    dtype: np.dtype  # of the vectors, and the precision that `tol` is measured against
    seed: int
    path: Path  # where the vectors go, as rows
    start: Source | None = None  # rows that are near them


def find_eigenvectors(context: Context, plan: EigenPlan, problem: EigenProblem) -> Spectrum:
    """The vectors are written whether or not they have converged."""
    (stage,) = plan.stages

    def among(workers: int) -> tuple[Stage, partial[Spectrum | None]]:
        own = replace(stage, units=min(workers, stage.units))
        return own, partial(_work, plan, problem, own.units)

    spectrum = run_together(context, stage, among)
    assert spectrum is not None
    return spectrum


def _work(
    plan: EigenPlan,
    problem: EigenProblem,
    workers: int,
    checkpoints: Checkpoints,
    saved: SavedState | None,
    space: Workspace,
) -> Spectrum | None:
    rank = space.peers.rank if space.peers else 0
    rows = range(problem.covariance.source.shape[0])
    share = shares(rows, workers)[rank]
    own = StreamedOperator(problem.covariance, rows[share[0] : share[-1] + 1], plan.pieces, space)
    shared = SharedOperator(own, space.peers, space) if space.peers else None
    if shared and rank:
        return shared.serve()

    solver = BlockKrylov(space, shared or own, problem.wanted, float(np.finfo(problem.dtype).eps))
    before = saved.state if saved else 0
    if plan.whole:
        solver.take_axes(np.flatnonzero(problem.defined))
    else:
        start = ChunkedArray.open(saved.folder / "vectors") if saved else problem.start
        _begin(solver, problem, start, space)

    def after_pass(spectrum: Spectrum) -> None:
        worst, passes = float(spectrum.residuals.max()), before + spectrum.passes
        done = math.log(min(worst, 1)) / math.log(min(problem.tol, 0.5))
        space.progress(done, f"pass {passes:,}, residual {worst:.1e}")
        if checkpoints.due:
            with checkpoints.saving(passes) as folder:
                _write(space, solver.vectors(), folder / "vectors", np.dtype("float64"), None)

    spectrum = solver.converge(problem.tol, after_pass)
    if shared:
        shared.dismiss()
    if np.isfinite(spectrum.values).all():
        remove(problem.path)
        vectors = solver.vectors()[: problem.wanted]
        _write(space, vectors, problem.path, problem.dtype, problem.defined)
    return spectrum._replace(passes=before + spectrum.passes)


def _begin(
    solver: BlockKrylov, problem: EigenProblem, start: Source | None, space: Workspace
) -> None:
    """The first block is any `start`, and random vectors for the rest."""
    if start:
        load_matrix(space, start, solver.block[: start.shape[0]])
        solver.extend(start.shape[0])
    random, lacking = np.random.default_rng(problem.seed), len(solver.block) - solver.size
    for row in solver.block[:lacking]:
        send_array(space, random.uniform(-1, 1, len(row)) * problem.defined, row)
    if lacking:
        solver.extend(lacking)


def _write(
    space: Workspace, vectors: Array, path: Path, dtype: np.dtype, defined: np.ndarray | None
) -> None:
    """Each with its entry of largest magnitude positive."""
    appender = Appender(path, dtype, vectors.shape[1:])
    for row in vectors:
        vector = space.pipeline.fetch(row)
        sizes = np.abs(vector)
        vector *= np.sign(vector[np.argmax(sizes >= _TIE * sizes.max())])
        if defined is not None:
            vector[~defined] = np.nan
        appender.append(vector.astype(dtype)[None])
    appender.close()
