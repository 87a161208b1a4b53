"""A linear map of each row, in one pass: the weights stay on the device, and the rows stream."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....chunked.arrays import Source, ceil_div, spans, whole_grains
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage, shares, unit_count
from ...core import Context
from ..dense import dense_kernels, library_bytes, load_matrix, send_array
from ..panels import PiecePlan, plan_pieces, stored_bytes, stream_panels

Deliver = Callable[[np.ndarray, int], object]  # takes a chunk of scores, and its first row

_PANEL_BYTES = {"cpu": 8 << 20, "gpu": 128 << 20}  # unless a band of whole chunks has more
_CHUNK_BYTES = 4 << 20
# Python's work for each transfer limits a GPU here. From this size on, larger ones save more time
# than it takes to pin their buffers.
_LONG_STREAM_BYTES = 8 << 30


@dataclass(frozen=True)
class LinearMap:
    """x becomes `(((x - shifts) * factors) @ weights.T + offsets) * gains`."""

    weights: Source  # a row for each score
    shifts: np.ndarray
    factors: np.ndarray  # a variable whose factor is 0 is not looked at, and nor are its weights
    fill: bool  # whether the shift stands in for a missing value
    offsets: np.ndarray
    gains: np.ndarray


@dataclass(frozen=True)
class LinearPlan:
    pieces: PiecePlan
    chunk: int  # the rows of scores that are delivered together
    stages: tuple[Stage, ...]


def plan_linear(
    name: str, source: Source, scores: int, dtype: np.dtype, budget: Budget
) -> LinearPlan | None:
    rows, variables = source.shape
    nbytes = math.ceil(rows * variables * stored_bytes(source))
    pieces = plan_pieces(source, budget, floats=dtype)
    is_first_try = budget.slot >= Budget.slot  # `attempt` lowers it once a plan has not fitted
    if budget.device == "gpu" and nbytes >= _LONG_STREAM_BYTES and is_first_try:
        larger = plan_pieces(source, replace(budget, slot=4 * budget.slot), floats=dtype)
        pieces = larger if larger.inbound.slots == pieces.inbound.slots else pieces
    row_bytes, score_bytes = variables * dtype.itemsize, scores * dtype.itemsize
    wanted = max(_PANEL_BYTES[budget.device] // row_bytes, 64)
    if budget.device == "gpu" or source.grain[1] < variables:
        wanted = max(wanted, source.grain[0])
    height = max(1, min(rows, wanted, budget.device_room // (4 * row_bytes)))
    height = height if height >= rows else whole_grains(height, source.grain[0])

    units = unit_count(nbytes, budget)
    size = min(_CHUNK_BYTES, budget.host_room // 64, budget.device_room // 32)
    chunk = max(1, min(size // score_bytes, ceil_div(rows, units)))
    outbound = Ring(min(4, budget.threads + 1), max(4096, chunk * score_bytes), depth=2)
    arrays = (
        *pieces.arrays,
        Buffer("panel", (height, variables), dtype.name),
        Buffer("weights", (scores, variables), dtype.name),
        Buffer("scaling", (2, variables), "float64"),
        Buffer("adjustments", (2, scores), "float64"),
        Buffer("scores", (chunk, scores), dtype.name),
    )
    loose = pieces.loose + 64 * variables + (3 * outbound.size + 16 * chunk) * outbound.slots
    loose += library_bytes(budget, min(height, 2048))
    buffers = Buffers(budget.device, pieces.inbound, outbound, arrays, 0, loose, variables + 512)
    stage = Stage(name, min(units, ceil_div(rows, chunk)), buffers, nbytes, rows * score_bytes)
    return LinearPlan(pieces, chunk, (stage,)) if budget.holds(buffers) else None


def project(
    context: Context, plan: LinearPlan, source: Source, mapping: LinearMap, deliver: Deliver
) -> int:
    """Returns how many rows have scores that are not finite."""
    (stage,) = plan.stages
    parts = chunk_shares(source.shape[0], plan.chunk, stage.units)
    return sum(
        context.run(
            stage, [partial(_project, plan, source, mapping, deliver, part) for part in parts]
        )
    )


def chunk_shares(rows: int, chunk: int, units: int) -> list[range]:
    """Each unit's rows, which are whole chunks."""
    dealt = shares(range(0, rows, chunk), units)
    return [range(starts[0], min(rows, starts[-1] + chunk)) for starts in dealt if starts]


def _project(
    plan: LinearPlan,
    source: Source,
    mapping: LinearMap,
    deliver: Deliver,
    rows: range,
    space: Workspace,
) -> int:
    kernels, arrays, undefined = dense_kernels(space.device), space.arrays, []
    weights, scores, (shifts, factors) = arrays["weights"], arrays["scores"], arrays["scaling"]
    send_array(space, np.stack([mapping.shifts, mapping.factors]), arrays["scaling"])
    send_array(space, np.stack([mapping.offsets, mapping.gains]), arrays["adjustments"])
    load_matrix(space, mapping.weights, weights)
    space.backend.xp.copyto(weights, 0.0, where=factors == 0)

    def write(row: int, values: np.ndarray) -> None:
        undefined.append(int((~np.isfinite(values[:, 0])).sum()))
        deliver(values, row)

    panels = stream_panels(
        space, plan.pieces, source, rows, arrays["panel"], shifts, factors, mapping.fill
    )
    for band, panel in panels:
        for start, stop in spans(band.start, band.stop, plan.chunk):
            top = start // plan.chunk * plan.chunk
            own = panel[start - band.start : stop - band.start]
            kernels.multiply(own, weights.T, scores[start - top : stop - top])
            if stop in (top + plan.chunk, rows.stop):
                whole = scores[: stop - top]
                with space.pipeline.emit(whole.shape, whole.dtype, partial(write, top)) as out:
                    space.backend.xp.add(whole, arrays["adjustments"][0], out=out)
                    out *= arrays["adjustments"][1]
        space.progress((band.stop - rows.start) / len(rows))
    space.pipeline.drain()
    return sum(undefined)
