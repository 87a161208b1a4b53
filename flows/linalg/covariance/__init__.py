"""`cov`: tiles of one triangle, from centred panels.

It uses `sorting`, `job` and all below them.
"""

from ._driver import complete_rows, covariance, plan_plain
from ._flow import cov
from ._markers import marker_facts, require_markers
from ._request import CovRequest
from ._samples import Samples, naming_column, samples_of
from ._views import rearranged
from .sums import method_for, row_seconds

__all__ = [
    "CovRequest",
    "Samples",
    "complete_rows",
    "cov",
    "covariance",
    "marker_facts",
    "method_for",
    "naming_column",
    "plan_plain",
    "rearranged",
    "require_markers",
    "row_seconds",
    "samples_of",
]
