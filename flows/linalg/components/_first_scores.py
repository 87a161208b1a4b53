"""Some observations' scores on the first two components, which a result keeps for its plot."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....chunked.arrays import ChunkedArray, Source, spans, unchecked
from ....clusters.device import view
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage
from ...core import OneStage
from ._columns import Standardized

_MOST_ROWS, _MOST_VALUES, _STRETCHES = 2048, 1 << 26, 16


def plan_first_scores(source: Source, budget: Budget) -> OneStage | None:
    variables = source.shape[1]
    size = max(8 * variables, min(budget.host_room // 64, 8 * variables * _stretch_rows(variables)))
    each = 3 * size + source.overhead(2 * size)
    threads = max(1, min(budget.threads, budget.host_room // (4 * each)))
    buffers = Buffers(inbound=Ring(threads, size), loose=threads * each + 96 * variables)
    return OneStage(Stage("sample scores", 1, buffers)) if budget.holds(buffers) else None


def first_scores(data: Standardized, components: Source, space: Workspace) -> np.ndarray:
    """The rows are stretches that are spread evenly, since an input is often sorted."""
    rows, variables = data.shape
    if isinstance(data.source, ChunkedArray):  # whose checksums have just been checked
        data = replace(data, source=unchecked(data.source))
    components.read(weights := np.empty((min(2, components.shape[0]), variables)), 0)
    np.nan_to_num(weights, copy=False)
    length = _stretch_rows(variables)
    starts = range(0, rows, max(length, -(-rows // _STRETCHES)))
    height = space.buffers.inbound.size // (8 * variables)
    bands = [
        (start + top, start + bottom)
        for start in starts
        for top, bottom in spans(0, min(rows - start, length), height)
    ]
    return np.concatenate(list(space.pipeline.map(partial(_scores, data, weights), bands)))


def _stretch_rows(variables: int) -> int:
    return max(8, min(_MOST_ROWS, _MOST_VALUES // variables) // _STRETCHES)


def _scores(
    data: Source, weights: np.ndarray, band: tuple[int, int], slot: np.ndarray
) -> np.ndarray:
    data.read(values := view(slot, (band[1] - band[0], data.shape[1]), "float64"), band[0])
    return np.einsum("ij,kj->ik", values, weights)
