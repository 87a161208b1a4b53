"""Flows on matrices, a folder or a file for each.

It uses `sorting`, `job` and all below them.
"""

from .covariance import cov

__all__ = ["cov"]
