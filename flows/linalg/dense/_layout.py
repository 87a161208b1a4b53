"""Our row-major views as BLAS sees them. It is column-major, so it sees each one transposed."""

from ....clusters.device import Array


def pitch(matrix: Array) -> int:
    """The values from the start of one row to that of the next."""
    rows, columns = matrix.shape
    return matrix.strides[0] // matrix.itemsize if rows > 1 else max(1, columns)


def operand(matrix: Array) -> tuple[bool, int]:
    """Whether it is a transposed view, and its leading dimension."""
    if matrix.shape[1] == 1 or (
        matrix.strides[1] == matrix.itemsize and pitch(matrix) >= matrix.shape[1]
    ):
        return False, pitch(matrix)
    return True, pitch(matrix.T)
