"""Batch flows: the steps that a TOML file names, run once or on its schedule.

It may use any flow. Only `serve` needs Prefect.
"""

from ._record import BatchReport
from ._runner import run
from ._schedule import serve

__all__ = ["BatchReport", "run", "serve"]
