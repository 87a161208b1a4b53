"""`DenseKernels` for the CPU.

SciPy's Python wrappers copy any matrix that is part of a larger one, and hold the GIL. So this
calls the same routines by their addresses.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg
from numba.extending import get_cython_function_address

from ._layout import operand, pitch


def multiply(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, alpha: float = 1, beta: float = 0
) -> None:
    name, real = ("sgemm", ctypes.c_float) if out.itemsize == 4 else ("dgemm", ctypes.c_double)
    (turn_left, left_pitch), (turn_right, right_pitch) = operand(left), operand(right)
    turns = (b"T" if turn else b"N" for turn in (turn_right, turn_left))
    sizes, factors = (*out.shape[::-1], left.shape[1]), (right, right_pitch, left, left_pitch)
    _call("blas", name, *turns, *sizes, real(alpha), *factors, real(beta), out, pitch(out))


def cholesky(matrix: np.ndarray) -> np.ndarray:
    _call("lapack", "dpotrf", b"U", len(matrix), matrix, pitch(matrix), failed := ctypes.c_int())
    diagonal = matrix.diagonal().copy()
    if failed.value:
        diagonal[failed.value - 1 :] = np.nan
    return diagonal


def solve_rows(lower: np.ndarray, rows: np.ndarray, transposed: bool = False) -> None:
    form = b"L", b"U", b"N" if transposed else b"T", b"N", *rows.shape[::-1], ctypes.c_double(1)
    _call("blas", "dtrsm", *form, lower, pitch(lower), rows, pitch(rows))


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])


def row_squares(rows: np.ndarray, out: np.ndarray) -> None:
    np.einsum("ij,ij->i", rows, rows, out=out)


def to_host(small: np.ndarray) -> np.ndarray:
    return small.copy()


def _call(library: str, name: str, *arguments: Any) -> None:
    _routine(library, name, len(arguments))(*map(_pointer, arguments))


def _pointer(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    if isinstance(argument, bytes):
        return argument
    return ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else argument)


@cache
def _routine(library: str, name: str, count: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)
