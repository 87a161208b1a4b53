"""`cov`: tiles of one triangle, from centred panels.

It uses `sorting`, `job` and all below them.
"""

from ._driver import covariance
from ._flow import cov
from ._request import Request
from ._samples import Samples, samples_of
from ._views import rearranged

__all__ = ["Request", "Samples", "cov", "covariance", "rearranged", "samples_of"]
