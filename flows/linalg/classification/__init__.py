"""`classify`: quadratic and linear discriminant analysis, from a covariance by class.

It uses `cholesky`, `projection`, `panels`, `dense`, `job` and all below them.
"""

from ._flow import classify

__all__ = ["classify"]
