"""Each row's log density under each class's Gaussian: the rows are streamed past the factors.

A panel of rows stays on the device while every factor goes by. What fits of the factors stays on
the card, then in pinned RAM, for the next panel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....chunked.arrays import ChunkedArray, Source, ceil_div, spans
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, unit_count
from ...core import Context
from ..cholesky import Factor, forward, tile_loads
from ..dense import dense_kernels, library_bytes, load_matrix, send_array
from ..panels import KeepingFeed, PiecePlan, fill_panel, plan_pieces, stored_bytes, with_keeping
from ..projection import Deliver, chunk_shares
from ._model import Gaussians

_PANEL_BYTES = {"cpu": 8 << 20, "gpu": 256 << 20}  # unless the factors must be read for each
_SCORE_BYTES = 4 << 20


@dataclass(frozen=True)
class QuadraticPlan:
    pieces: PiecePlan
    chunk: int  # the rows of a panel, whose scores are delivered together
    stages: tuple[Stage, ...]


def plan_quadratic(source: Source, classes: int, side: int, budget: Budget) -> QuadraticPlan | None:
    """`side` is that of the factors' tiles."""
    (rows, variables), pieces = (
        source.shape,
        plan_pieces(source, budget, floats=np.dtype("float64")),
    )
    nbytes = math.ceil(rows * variables * stored_bytes(source))
    factors = _factor_bytes(classes, variables, side)
    units = unit_count(nbytes * ceil_div(classes * variables, 1024), budget)
    panel = budget.device_room // 6
    if factors < budget.device_room // 3:
        panel = min(panel, max(_PANEL_BYTES[budget.device], 1024 * 8 * variables))
    size = min(_SCORE_BYTES, budget.host_room // 64, budget.device_room // 32)
    chunk = max(1, min(panel // (8 * variables), size // (8 * classes), ceil_div(rows, units)))

    inbound = pieces.inbound
    if inbound.size < 8 * side * side:  # a slot must hold a tile too
        inbound = Ring(max(2, inbound.slots * inbound.size // (8 * side * side)), 8 * side * side)
    outbound = Ring(min(4, budget.threads + 1), max(4096, 8 * chunk * classes), depth=2)
    arrays = (
        *pieces.arrays,
        *(Buffer(name, (chunk, variables), "float64") for name in ("panel", "deviations")),
        Buffer("means", (classes, variables), "float64"),
        Buffer("scaling", (2, variables), "float64"),
        Buffer("constants", (classes,), "float64"),
        Buffer("distances", (classes, chunk), "float64"),
    )
    loose = pieces.loose + inbound.slots * source.overhead(inbound.size) + 64 * variables
    loose += (3 * outbound.size + 16 * chunk) * outbound.slots + library_bytes(budget, side)
    loose += 1024 * classes * (1 + ceil_div(variables, side) ** 2 // 2)
    buffers = Buffers(budget.device, inbound, outbound, arrays, loose=loose)
    if not budget.holds(buffers):
        return None
    units, buffers = min(units, ceil_div(rows, chunk)), with_keeping(buffers, factors, budget)
    stage = Stage("score rows", units, buffers, nbytes + units * factors, 8 * rows * classes)
    return QuadraticPlan(pieces, chunk, (stage,))


def _factor_bytes(classes: int, variables: int, side: int) -> int:
    return classes * (4 * variables * (variables + side) + 256)


def score_quadratic(
    context: Context,
    plan: QuadraticPlan,
    source: Source,
    model: Gaussians,
    factors: Sequence[Factor],
    deliver: Deliver,
) -> int:
    """Returns how many rows have a missing or infinite value."""
    (stage,), lowers = plan.stages, [factor.lower for factor in factors]
    constants = model.log_priors - np.array([factor.log_determinant for factor in factors]) / 2
    work = partial(_score, plan, source, model, lowers, constants, deliver)
    parts = chunk_shares(source.shape[0], plan.chunk, stage.units)
    return sum(context.run(stage, [partial(work, part) for part in parts]))


def _score(
    plan: QuadraticPlan,
    source: Source,
    model: Gaussians,
    lowers: Sequence[ChunkedArray],
    constants: np.ndarray,
    deliver: Deliver,
    rows: range,
    space: Workspace,
) -> int:
    kernels, xp, arrays = dense_kernels(space.device), space.backend.xp, space.arrays
    send_array(space, np.stack([model.centre, np.ones(len(model.centre))]), arrays["scaling"])
    send_array(space, constants, arrays["constants"])
    load_matrix(space, model.means, arrays["means"])
    feed = KeepingFeed(space, _factor_bytes(len(lowers), source.shape[1], lowers[0].grain[0]))
    undefined = []

    def write(row: int, scores: np.ndarray) -> None:
        undefined.append(int((~np.isfinite(scores.max(axis=1))).sum()))
        deliver(scores, row)

    for start, stop in spans(rows.start, rows.stop, plan.chunk):
        panel, deviations = (arrays[name][: stop - start] for name in ("panel", "deviations"))
        fill_panel(space, plan.pieces, source, range(start, stop), panel, *arrays["scaling"])
        tiles = feed(load for lower in lowers for load in tile_loads(lower))
        distances = arrays["distances"][:, : stop - start]
        for index, lower in enumerate(lowers):
            xp.subtract(panel, arrays["means"][index], out=deviations)
            forward(kernels, lower, tiles, deviations)
            kernels.row_squares(deviations, distances[index])
        with space.pipeline.emit(distances.T.shape, "float64", partial(write, start)) as scores:
            xp.multiply(distances.T, -0.5, out=scores)
            scores += arrays["constants"]
        space.progress((stop - rows.start) / len(rows))
    space.pipeline.drain()
    return sum(undefined)
