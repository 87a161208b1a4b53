"""`cov`: tiles of one triangle, from centred panels.

It uses `sorting`, `job` and all below them.
"""

from ._driver import complete_rows, covariance
from ._flow import cov
from ._request import Request
from ._samples import Samples, naming_column, samples_of
from ._views import rearranged

__all__ = [
    "Request",
    "Samples",
    "complete_rows",
    "cov",
    "covariance",
    "naming_column",
    "rearranged",
    "samples_of",
]
