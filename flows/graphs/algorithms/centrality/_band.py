"""Solving x = b + Wx on the host, where an order of the nodes keeps W's entries near its diagonal.

W is nonnegative, with eigenvalues below 1, so elimination needs no pivoting and stays in the band.
Unlike LAPACK's, which pivots, it also keeps the digits of the smallest entries of x.
"""

import numba
import numpy as np
import scipy  # which loads `sparse` only when it is used

_WIDEST = 64  # entries on each side of the diagonal; the work grows with their square
_SMALL = 4 << 20  # bytes in which a band may have any width


class OutOfReach(Exception):
    """The graph cannot be solved directly. Any message is a sentence that gives a remedy."""


def most_band_bytes(nodes: int) -> int:
    return max(8 * nodes * (2 * _WIDEST + 1), min(_SMALL, 16 * nodes**2))


class Band:
    """The places of W's entries, each in the row of its edge's target, within `room` bytes."""

    def __init__(self, nodes: int, sources: np.ndarray, targets: np.ndarray, room: int) -> None:
        pattern = scipy.sparse.coo_array(
            (np.ones(len(sources), bool), (sources, targets)), (nodes, nodes)
        )
        pattern = (pattern + pattern.T).tocsr()
        if 8 * nodes * int(np.diff(pattern.indptr).max()) > most_band_bytes(nodes):
            raise OutOfReach  # ordering a hub's neighbours would take long, and to no end
        self._order = scipy.sparse.csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
        self._places = np.argsort(self._order)
        rows = self._places[targets]
        offsets = self._places[sources] - rows
        width = int(np.abs(offsets).max(initial=0))
        nbytes = 8 * nodes * (2 * width + 1)
        if nbytes > most_band_bytes(nodes):
            raise OutOfReach
        if nbytes > room:
            raise OutOfReach("More --memory would let it be solved directly.")
        self._band = np.empty((nodes, 2 * width + 1))
        self._entries = rows, width + offsets

    def solve(self, weights: np.ndarray, given: np.ndarray) -> np.ndarray:
        self._band.fill(0)
        np.subtract.at(self._band, self._entries, weights)
        self._band[:, self._band.shape[1] // 2] += 1
        values = given[self._order]
        _eliminate(self._band, values)
        return values[self._places]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _eliminate(band: np.ndarray, values: np.ndarray) -> None:
    """Gaussian elimination in place. Entry (i, j) of the matrix is `band[i, width + j - i]`."""
    nodes, width = len(band), band.shape[1] // 2
    for pivot in range(nodes):
        for below in range(1, min(width + 1, nodes - pivot)):
            row, column = pivot + below, width - below
            factor = band[row, column] / band[pivot, width]
            values[row] -= factor * values[pivot]
            for right in range(1, width + 1):
                band[row, column + right] -= factor * band[pivot, width + right]
    for pivot in range(nodes - 1, -1, -1):
        for right in range(1, min(width + 1, nodes - pivot)):
            values[pivot] -= band[pivot, width + right] * values[pivot + right]
        values[pivot] /= band[pivot, width]
