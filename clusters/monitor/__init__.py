"""Watching a job: its tasks' gauges, progress events, bars, and the dashboard's page.

It uses no other folder of `clusters`.
"""

from ._bars import bar_for
from ._dashboard import dashboard_of, is_wanted, listed
from ._gauges import Gauges, Step
from ._progress import TOPIC, Meter, Progress, StageLabel, carrying_errors, raise_subscriber_error

__all__ = [
    "TOPIC",
    "Gauges",
    "Meter",
    "Progress",
    "StageLabel",
    "Step",
    "bar_for",
    "carrying_errors",
    "dashboard_of",
    "is_wanted",
    "listed",
    "raise_subscriber_error",
]
