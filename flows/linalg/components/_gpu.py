"""`ColumnKernels` for the GPU."""

from pathlib import Path

from ....chunked.arrays import ceil_div
from ....clusters.device import Array
from ....clusters.device.cuda import C_TYPES, kernel

_SOURCE = Path(__file__).with_name("kernels.cu")
_COLUMNS, _LANES = 32, 16  # as in the kernel


def add_moments(piece: Array, counts: Array, means: Array, squares: Array) -> None:
    launch = kernel(_SOURCE, "add_moments", RAW=C_TYPES[piece.dtype.name])
    blocks = ceil_div(piece.shape[1], _COLUMNS)
    launch(blocks, _COLUMNS * _LANES, piece, *piece.shape, counts, means, squares)
