"""Where work runs: connecting, back ends, budgets, the transfer pipeline and progress."""

from .launch import connect
from .memory import Plan
from .monitor import Progress

__all__ = ["Plan", "Progress", "connect"]
