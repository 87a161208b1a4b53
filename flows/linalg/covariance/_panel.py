"""What the kernels share: the rows of a panel's float64 `moments`, and groups of tiles."""

from typing import NamedTuple

from ....clusters.device import Array

Group = tuple[int, int, Array]  # a strip, another, and the tiles of the first by the other and on

SUM_ROWS, SHORT_SUM = 4096, 256  # rows in one product, and in one of a GPU's float32 products

MEANS = 0  # of the rows so far, less the column's shift
SQUARES = 1  # their summed squared deviations
SUMS, ADDED = 2, 3  # zeros, in which to add up one piece's values and squares
SCALES = 4  # the power of two that the column is multiplied by in the tiles; 0 if it is constant
RATIOS = 5  # that scale over the one before
FACTORS = 6  # from the tiles' units to the result's


class RowWeights(NamedTuple):
    """Those of a piece's rows."""

    values: Array  # float64, on the device
    total: float
    heaviest: int  # the row
