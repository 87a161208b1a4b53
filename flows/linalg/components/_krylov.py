"""The largest eigenpairs of a symmetric operator, by block Krylov with thick restarts.

It keeps an orthonormal basis and each vector's image under the operator, as rows, in float64. The
Ritz vectors' residuals then follow with no further pass, and they are the next block. When the
basis is full, its best part is kept. A first block that spans the whole space makes this one dense
eigendecomposition.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....chunked.arrays import spans
from ....clusters.device import Array
from ....clusters.executor import Workspace
from ..dense import dense_kernels

Operator = Callable[[Array, Array], None]  # puts the images of some rows in the second array

_INDEPENDENT = 1e-12  # the least squared norm that a unit vector may keep outside the basis
_PATIENCE, _PATIENCE_AT_ROUNDING = 100, 8  # passes in which the worst residual must halve


class Spectrum(NamedTuple):
    values: np.ndarray
    residuals: np.ndarray
    passes: int


class BlockKrylov:
    """It works in the arrays `basis`, `images`, `block` and `spare`."""

    def __init__(self, space: Workspace, operator: Operator, wanted: int, epsilon: float) -> None:
        """`epsilon` is the precision of the operator."""
        self._kernels, self._xp = dense_kernels(space.device), space.backend.xp
        self._operator, self._wanted, self._epsilon = operator, wanted, epsilon
        names = "basis", "images", "block", "spare"
        self._basis, self._images, self.block, self._spare = (space.arrays[name] for name in names)
        self._projected = self._xp.zeros((len(self._basis),) * 2)  # the operator, in the basis
        self._rotation = self._projected[:0]  # its eigenvectors, as rows
        self.size = 0  # of the basis
        self._applied = 0  # how many of its vectors have their images

    def extend(self, count: int) -> int:
        """Add what is new in the first rows of `block` to the basis. Returns how many that is."""
        kernels, xp, basis = self._kernels, self._xp, self._basis[: self.size]
        rows, spare = self.block[:count], self._spare
        kernels.row_squares(rows, squares := xp.empty(count))
        rows *= 1 / xp.sqrt(xp.where(squares > 0, squares, 1))[:, None]
        for least in (_INDEPENDENT, 0.25):  # once more takes out the first time's rounding
            if self.size:
                kernels.multiply(rows, basis.T, overlaps := xp.empty((len(rows), self.size)))
                kernels.multiply(overlaps, basis, rows, -1, 1)
            kernels.multiply(rows, rows.T, gram := xp.empty((len(rows),) * 2))
            values, vectors = kernels.eigh(gram)
            count = min(int((values > least).sum()), len(self._basis) - self.size)
            if not count:
                return 0
            vectors = vectors[:count] / xp.asarray(np.sqrt(values[:count]))[:, None]
            kernels.multiply(vectors, rows, spare[:count])
            rows, spare = spare[:count], self.block
        self._basis[self.size : self.size + count] = rows
        self.size += count
        return count

    def take_axes(self, axes: np.ndarray) -> None:
        """Make the basis these unit vectors."""
        self.size = len(axes)
        self._basis.fill(0)
        self._basis[self._xp.arange(len(axes)), self._xp.asarray(axes)] = 1

    def converge(self, tol: float, after_pass: Callable[[Spectrum], None]) -> Spectrum:
        """Until each residual is under `tol`, or they stop falling, or one is NaN."""
        best, waited, passes = math.inf, 0, 0
        while True:
            passes += 1
            values, errors = self._step()
            own, floor = values[: self._wanted], math.sqrt(self._epsilon) * abs(values[0])
            residuals = errors[: self._wanted] / np.maximum(own, floor or 1)
            spectrum, worst = Spectrum(own, residuals, passes), float(residuals.max())
            best, waited = (worst, 0) if worst <= best / 2 else (best, waited + 1)
            rounding = errors[: self._wanted].max() < 100 * self._epsilon * abs(values[0])
            if not worst >= tol or waited > (_PATIENCE_AT_ROUNDING if rounding else _PATIENCE):
                return spectrum
            after_pass(spectrum)
            if self.size + len(errors) > len(self._basis) > len(self.block):
                self._restart(values)
            if not self.extend(len(errors)):
                return spectrum

    def vectors(self) -> Array:
        """The best Ritz vectors, up to a block of them, in `spare`."""
        rotation = self._rotation[: len(self._spare)]
        self._kernels.multiply(rotation, self._basis[: self.size], self._spare[: len(rotation)])
        return self._spare[: len(rotation)]

    def _step(self) -> tuple[np.ndarray, np.ndarray]:
        """One pass. Returns all the Ritz values, and the norms of the residuals left in `block`."""
        kernels, xp, old, size = self._kernels, self._xp, self._applied, self.size
        basis, images, projected = self._basis[:size], self._images[:size], self._projected
        self._operator(basis[old:], images[old:])
        kernels.multiply(images[old:], basis.T, projected[old:size, :size])  # the lower triangle
        self._applied = size
        # On the host, since CuPy takes many seconds to compile `all`.
        if not np.isfinite(kernels.to_host(projected[old:size])[:, :size]).all():
            return np.full(size, np.nan), np.full(size, np.nan)
        values, self._rotation = kernels.eigh(projected[:size, :size])
        rotation = self._rotation[: len(self.block)]
        residuals, scales = self.block[: len(rotation)], xp.asarray(values[: len(rotation)].copy())
        kernels.multiply(rotation, images, residuals)
        kernels.multiply(rotation * scales[:, None], basis, residuals, -1, 1)
        unit = abs(float(values[0])) or 1.0  # so that no square overflows
        residuals /= unit
        kernels.row_squares(residuals, squares := xp.empty(len(residuals)))
        return values, unit * np.sqrt(kernels.to_host(squares))

    def _restart(self, values: np.ndarray) -> None:
        """Replace the basis by its best Ritz vectors, a band of columns at a time."""
        kept = min(self.size, max(len(self.block), len(self._basis) // 2))
        room = self._spare.reshape(-1)
        for rows in (self._basis, self._images):
            for left, right in spans(0, rows.shape[1], len(room) // kept):
                turned = room[: kept * (right - left)].reshape(kept, right - left)
                self._kernels.multiply(self._rotation[:kept], rows[: self.size, left:right], turned)
                rows[:kept, left:right] = turned
        self._projected[:kept, :kept] = self._xp.diag(self._xp.asarray(values[:kept].copy()))
        self._rotation = self._xp.eye(kept)
        self.size = self._applied = kept
