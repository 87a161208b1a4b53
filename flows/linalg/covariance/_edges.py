"""Picking edges from finished tiles, so that the matrix is never stored."""

from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from ....chunked import StoreError
from ....chunked.arrays import check_chunk, spans
from ....chunked.fs import replacing

EDGE = np.dtype([("source", "u4"), ("target", "u4"), ("weight", "f8")])
_BAND = 16  # rows of a tile that are looked at together
_CHECKING_BYTES = 64 << 10


@dataclass(frozen=True)
class EdgeRule:
    threshold: float | None
    top: int | None
    sign: str

    def strengths(self, values: np.ndarray) -> np.ndarray:
        """How strong each value is, or NaN where it makes no edge."""
        strengths = np.array(values, np.float64)
        if self.sign == "both":
            np.abs(strengths, out=strengths)
        elif self.sign == "negative":
            np.negative(strengths, out=strengths)
        weak = strengths < (self.threshold or 0)
        strengths[weak if self.sign == "both" else weak | (strengths == 0)] = np.nan
        return strengths

    def save(self, path: Path, values: np.ndarray, row: int, column: int, symmetric: bool) -> None:
        """Write a tile's edges or, for `top`, its best candidates; then their number and a CRC.

        Unless the matrix is `symmetric`, each edge goes from a row to a column.
        """
        count = crc = 0
        with replacing(path) as draft, draft.open("wb") as file:
            # Seen from the columns, a tile below the diagonal has its sources before its targets.
            sides = [(values.T, column, row)] if symmetric else []
            if not symmetric or (self.top is not None and row != column):
                sides.append((values, row, column))
            for side, source, target in sides:
                for start, stop in spans(0, len(side), _BAND):
                    edges = self._pick(side[start:stop], source + start, target, symmetric)
                    file.write(content := edges.tobytes())
                    count, crc = count + len(edges), crc32c(content, crc)
            ending = count.to_bytes(8, "little")  # so that a file of zeros fails its checksum
            file.write(ending + crc32c(ending, crc).to_bytes(4, "little"))

    def _pick(self, band: np.ndarray, source: int, target: int, symmetric: bool) -> np.ndarray:
        strengths = self.strengths(band)
        if self.top is None:
            rows, columns = np.nonzero(strengths >= 0)
            if symmetric:
                later = columns + target > rows + source
                rows, columns = rows[later], columns[later]
        else:
            best = np.full((len(band), min(self.top, band.shape[1])), -1)
            _strongest(strengths, source - target if symmetric else band.shape[1], best)
            rows, ranks = np.nonzero(best >= 0)
            columns = best[rows, ranks]
        edges = np.empty(len(rows), EDGE)
        edges["source"], edges["target"] = rows + source, columns + target
        edges["weight"] = band[rows, columns]
        return edges

    @staticmethod
    def is_whole(path: Path) -> bool:
        try:
            check_chunk(path, None, np.empty(_CHECKING_BYTES, np.uint8))
        except StoreError:
            return False
        return True


@numba.njit(nogil=True, cache=True)
def _strongest(strengths: np.ndarray, itself: int, best: np.ndarray) -> None:
    """Each row's strongest columns, the first of equals first. Row 0 is column `itself`."""
    for row in range(len(strengths)):
        found, weakest = 0, -1.0
        for column in range(strengths.shape[1]):
            strength = strengths[row, column]
            if strength > weakest and column != row + itself:
                at = min(found, best.shape[1] - 1)
                while at and strengths[row, best[row, at - 1]] < strength:
                    best[row, at] = best[row, at - 1]
                    at -= 1
                best[row, at], found = column, found + 1
                if found >= best.shape[1]:
                    weakest = strengths[row, best[row, -1]]
