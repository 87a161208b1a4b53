"""`cov`: tiles of one triangle, from centred panels.

It uses `sorting`, `job` and all below them.
"""

from ._flow import cov

__all__ = ["cov"]
