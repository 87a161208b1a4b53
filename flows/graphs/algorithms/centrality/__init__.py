"""Centralities: by shortest paths, by counters, and by a leading eigenvector.

It uses `rows` and `engine`.
"""

from ._flow import centrality
from ._spectral import NotSettled

__all__ = ["NotSettled", "centrality"]
