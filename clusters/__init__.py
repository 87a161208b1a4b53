"""Where work runs: connecting, back ends, budgets, the transfer pipeline and progress."""

from .launch._connect import connect
from .memory._plan import Plan
from .monitor._progress import Progress

__all__ = ["Plan", "Progress", "connect"]
