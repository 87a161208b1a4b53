"""`pca`: by covariance, by the Gram matrix or by block Krylov, whichever is quickest.

It uses `covariance`, `projection`, `panels`, `dense`, `job` and all below them.
"""

from ._flow import pca

__all__ = ["pca"]
