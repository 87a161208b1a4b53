"""Watching a job: its tasks' gauges, its timeline, progress bars, and the dashboard's page.

It uses no other folder of `clusters`.
"""

from ._bars import bar_for
from ._dashboard import dashboard_of, is_wanted
from ._gauges import Gauges, Step
from ._listing import JobListing
from ._progress import TOPIC, Meter, Progress, StageLabel, carrying_errors, raise_subscriber_error
from ._timeline import StageReport, Timeline, Usage

__all__ = [
    "TOPIC",
    "Gauges",
    "JobListing",
    "Meter",
    "Progress",
    "StageLabel",
    "StageReport",
    "Step",
    "Timeline",
    "Usage",
    "bar_for",
    "carrying_errors",
    "dashboard_of",
    "is_wanted",
    "raise_subscriber_error",
]
