"""Dense algebra in place on either device: BLAS and LAPACK, or cuBLAS and cuSOLVER.

It uses `chunked` and `clusters` only.
"""

from ._kernels import DenseKernels, dense_kernels, library_bytes
from ._transfers import load_matrix, send_array

__all__ = ["DenseKernels", "dense_kernels", "library_bytes", "load_matrix", "send_array"]
