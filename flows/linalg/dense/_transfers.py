"""Bringing a whole array to its place on the device, through a stage's inbound ring."""

import numpy as np

from ....chunked.arrays import Source, spans, whole_grains
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace


def load_matrix(space: Workspace, source: Source, out: Array, row: int = 0) -> None:
    """Fill `out` with the source's rows from this one on."""
    room, (rows, columns) = space.buffers.inbound.size // out.itemsize, out.shape
    height = min(rows, room, max(source.grain[0], room // columns))
    width = whole_grains(room // height, source.grain[1])
    places = [
        (slice(*down), slice(*across))
        for down in spans(0, rows, height)
        for across in spans(0, columns, width)
    ]
    loads = (
        Load.of(source, out[at].shape, row + at[0].start, at[1].start, out.dtype) for at in places
    )
    for piece, at in zip(space.pipeline.feed(loads), places, strict=True):
        out[at] = piece


def send_array(space: Workspace, values: np.ndarray, out: Array) -> None:
    """Copy a host array to a contiguous one of its size."""
    flat = out.reshape(-1)
    for place, piece in space.pipeline.send(np.ascontiguousarray(values).reshape(-1)):
        flat[place] = piece
