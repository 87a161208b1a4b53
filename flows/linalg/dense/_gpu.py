"""`DenseKernels` for the GPU."""

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np
from cupy.cuda import cublas, cusolver, device  # pyright: ignore[reportMissingImports]

from ....clusters.device import Array
from ._layout import operand, pitch

_UPPER = cublas.CUBLAS_FILL_MODE_UPPER  # which is our lower triangle
_sum_of_squares = cupy.ReductionKernel("T x", "T y", "x * x", "a + b", "y = a", "0", "row_squares")


def multiply(left: Array, right: Array, out: Array, alpha: float = 1, beta: float = 0) -> None:
    if not out.size:
        return
    (turn_left, left_pitch), (turn_right, right_pitch) = operand(left), operand(right)
    scalars = np.array([alpha, beta], out.dtype)
    (cublas.sgemm if out.itemsize == 4 else cublas.dgemm)(
        *(_handle(), _operation(turn_right), _operation(turn_left), *out.shape[::-1]),
        *(left.shape[1], scalars.ctypes.data, right.data.ptr, right_pitch, left.data.ptr),
        *(left_pitch, scalars[1:].ctypes.data, out.data.ptr, pitch(out)),
    )


def cholesky(matrix: Array) -> np.ndarray:
    arguments = device.get_cusolver_handle(), _UPPER, len(matrix), matrix.data.ptr, pitch(matrix)
    work, failed = cupy.empty(cusolver.dpotrf_bufferSize(*arguments)), cupy.empty(1, "int32")
    cusolver.dpotrf(*arguments, work.data.ptr, work.size, failed.data.ptr)
    diagonal = matrix.diagonal().get()
    if place := int(failed.get()[0]):
        diagonal[place - 1 :] = np.nan
    return diagonal


def solve_rows(lower: Array, rows: Array, transposed: bool = False) -> None:
    if not rows.size:
        return
    one = np.ones(1)
    cublas.dtrsm(
        *(_handle(), cublas.CUBLAS_SIDE_LEFT, _UPPER, _operation(not transposed)),
        *(cublas.CUBLAS_DIAG_NON_UNIT, *rows.shape[::-1], one.ctypes.data),
        *(lower.data.ptr, pitch(lower), rows.data.ptr, pitch(rows)),
    )


def eigh(matrix: Array) -> tuple[np.ndarray, Array]:
    values, vectors = cupy.linalg.eigh(matrix)
    return values.get()[::-1], cupy.ascontiguousarray(vectors.T[::-1])


def row_squares(rows: Array, out: Array) -> None:
    _sum_of_squares(rows, out, axis=1)


def to_host(small: Array) -> np.ndarray:
    return small.get()


def _handle() -> int:
    handle = device.get_cublas_handle()
    cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
    return handle


def _operation(transposed: bool) -> int:
    return cublas.CUBLAS_OP_T if transposed else cublas.CUBLAS_OP_N
