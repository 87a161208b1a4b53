"""Communities, by the Leiden algorithm or by spreading labels.

It uses `rows` and `engine`.
"""

from ._flow import communities

__all__ = ["communities"]
