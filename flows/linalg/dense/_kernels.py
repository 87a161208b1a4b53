"""The dense kernels, which `_cpu.py` and `_gpu.py` both implement."""

from typing import Protocol

import numpy as np

from ....clusters.device import Array
from ....clusters.memory import Budget, Device


class DenseKernels(Protocol):
    """A matrix may be part of a larger one, so long as each of its rows is contiguous."""

    def multiply(
        self, left: Array, right: Array, out: Array, alpha: float = 1, beta: float = 0
    ) -> None:
        """`out = alpha * left @ right + beta * out`. Either factor may be a transposed view."""

    def cholesky(self, matrix: Array) -> np.ndarray:
        """Put a float64 matrix's factor L in its lower triangle, and return L's diagonal.

        That is NaN from where the matrix is found not to be positive definite.
        """
        ...

    def solve_rows(self, lower: Array, rows: Array, transposed: bool = False) -> None:
        """Replace each float64 row b by the x for which L x = b or, if `transposed`, Lᵀ x = b."""

    def eigh(self, matrix: Array) -> tuple[np.ndarray, Array]:
        """A symmetric matrix's eigenvalues from the largest down, and its eigenvectors as rows.

        It allocates up to five times the matrix.
        """
        ...

    def row_squares(self, rows: Array, out: Array) -> None:
        """The sum of each row's squares."""

    def to_host(self, small: Array) -> np.ndarray:
        """A copy of a few values, once the kernels have made them."""
        ...


def dense_kernels(device: Device) -> DenseKernels:
    if device == "cpu":
        from . import _cpu  # imports SciPy

        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu


def library_bytes(budget: Budget, side: int) -> int:
    """What the host's BLAS copies for itself, where no matrix has a longer side than this."""
    if budget.device == "gpu":
        return 0
    return min(budget.host_room // 8, budget.threads * 8 * 512 * (side + 512))
