"""What an operation may use: its `Context`, its `Input`, and what lies behind them.

Of `flows` it uses only `spec`.
"""

from ._admission import Admission
from ._audit import plan_audit
from ._context import Context
from ._folders import Folders, Temporary
from ._input import Input, SavedInput
from ._planning import OneStage, PlanningDone, SeveralPlans
from ._report import Report, facts_of
from ._resources import Resources
from ._sweeper import Sweeper
from ._together import run_together
from ._write_plan import (
    COPIES,
    PART_BYTES,
    Encoding,
    Extent,
    WritePlan,
    plan_encoding,
    plan_joining,
    plan_writing,
)

__all__ = [
    "COPIES",
    "PART_BYTES",
    "Admission",
    "Context",
    "Encoding",
    "Extent",
    "Folders",
    "Input",
    "OneStage",
    "PlanningDone",
    "Report",
    "Resources",
    "SavedInput",
    "SeveralPlans",
    "Sweeper",
    "Temporary",
    "WritePlan",
    "facts_of",
    "plan_audit",
    "plan_encoding",
    "plan_joining",
    "plan_writing",
    "run_together",
]
