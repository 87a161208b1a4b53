"""Where work runs: connecting, back ends, budgets, the transfer pipeline and progress."""

from ._connect import connect
from ._plan import Plan
from ._progress import Progress

__all__ = ["Plan", "Progress", "connect"]
