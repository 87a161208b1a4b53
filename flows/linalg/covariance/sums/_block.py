"""The tiles that a unit sums, and what it learns of their columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .....clusters.device import Array
from .....clusters.executor import Workspace
from ._kernels import sum_kernels

TOTALS = 2  # rows of the float64 array "totals", which has the block's width


@dataclass(frozen=True)
class SummedBlock:
    """A triangle of tiles, if it has one range of columns, and a rectangle if it has two.

    The ranges lie side by side, each in whole strips: first across, and then down.
    """

    columns: Sequence[range]  # of the source
    tiles: Array  # float64 zeros, row by row

    @property
    def side(self) -> int:
        return self.tiles.shape[1]

    @property
    def triangle(self) -> bool:
        return len(self.columns) == 1

    @property
    def strips(self) -> list[int]:
        return [-(-len(columns) // self.side) for columns in self.columns]

    @property
    def width(self) -> int:
        return sum(self.strips) * self.side

    def place_of(self, column: int) -> int:
        """Where one of the source's columns lies in the block."""
        if column in self.columns[0]:
            return column - self.columns[0].start
        return self.strips[0] * self.side + column - self.columns[1].start

    def rows_of_tiles(self) -> list[tuple[int, Array]]:
        """Each strip that runs down, with its tiles, which start at the first strip across."""
        across, rows, used = self.strips[0], [], 0
        for strip in range(0 if self.triangle else across, sum(self.strips)):
            count = strip + 1 if self.triangle else across
            rows.append((strip, self.tiles[used : used + count]))
            used += count
        return rows


@dataclass(frozen=True)
class Totals:
    """For each of a block's columns. Its tiles are sums of products about `shifts - moves`."""

    rows: int
    shifts: np.ndarray  # near enough to the means that no digits cancel
    moves: np.ndarray  # whole numbers
    sums: np.ndarray  # about the shifts
    squares: np.ndarray

    def squares_about(self, centred: bool) -> np.ndarray:
        """About the means, if `centred`."""
        if not centred:
            return self.squares
        with np.errstate(all="ignore"):
            return self.squares - self.sums * (self.sums / self.rows)

    def centre(self, space: Workspace, block: SummedBlock, centred: bool) -> None:
        """Move the tiles to the means, if `centred`, and otherwise to the shifts."""
        kernels, side, totals = sum_kernels(space.device), block.side, space.arrays["totals"]
        sums = np.where(np.isfinite(self.sums), self.sums, np.nan)
        for row, values in enumerate((self.moves, sums)):
            for place, piece in space.pipeline.send(values):
                totals[row, place] = piece
        for down, tiles in block.rows_of_tiles():
            for across, tile in enumerate(tiles):
                own, other = (totals[:, each * side : (each + 1) * side] for each in (down, across))
                kernels.centre_tile(tile, own, other, self.rows, centred)
