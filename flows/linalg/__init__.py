"""Flows on matrices, a folder or a file for each.

It uses `sorting`, `job` and all below them.
"""

from .cholesky import solve
from .classification import classify
from .components import pca
from .covariance import cov
from .projection import transform

__all__ = ["classify", "cov", "pca", "solve", "transform"]
