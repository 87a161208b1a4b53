"""A sparse matrix made dense in scratch, by a pass over its entries for each band of rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked.arrays import Appender, ChunkedArray, ceil_div, chunks_for, spans
from ...chunked.formats import Dense
from ...chunked.fs import remove
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, OneStage


def densify(context: Context, dense: Dense, path: Path) -> ChunkedArray:
    (rows, columns), dtype = dense.shape, dense.dtype
    row_bytes = columns * dtype.itemsize
    nbytes = rows * row_bytes

    def planner(budget: Budget) -> OneStage | None:
        loose = min(budget.host_room, 2 * nbytes + (1 << 20))
        passes = ceil_div(nbytes, max(1, loose // 2))
        read = passes * 24 * dense.entries.rows
        stage = Stage("make dense", 1, Buffers(loose=loose), read, nbytes)
        return OneStage(stage) if loose >= 2 * row_bytes + (1 << 18) else None

    stage = context.admit(planner).stage
    context.check_space(nbytes, 0)
    if context.planning:
        return ChunkedArray.new(path, dense.shape, chunks_for((columns,), dtype), dtype)
    return context.run(stage, [partial(_densify, dense, path)])[0]


def _densify(dense: Dense, path: Path, space: Workspace) -> ChunkedArray:
    remove(path)
    (rows, columns), room = dense.shape, space.buffers.loose
    dense = replace(dense, batch_bytes=min(room // 32, 4 << 20))
    band = np.empty((max(1, room // 2 // (columns * dense.dtype.itemsize)), columns), dense.dtype)
    values = Appender(path, dense.dtype, (columns,))
    for start, stop in spans(0, rows, len(band)):
        space.progress(start / rows, holding=band.nbytes)
        dense.read(band[: stop - start], start)
        values.append(band[: stop - start])
    return values.close()
