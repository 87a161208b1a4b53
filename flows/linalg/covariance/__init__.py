"""`cov`: tiles of one triangle, from centred panels.

It uses `sorting`, `job` and all below them.
"""

from ._driver import complete_rows, covariance, plan_plain
from ._flow import cov
from ._request import CovRequest
from ._samples import Samples, naming_column, samples_of
from ._views import rearranged

__all__ = [
    "CovRequest",
    "Samples",
    "complete_rows",
    "cov",
    "covariance",
    "naming_column",
    "plan_plain",
    "rearranged",
    "samples_of",
]
