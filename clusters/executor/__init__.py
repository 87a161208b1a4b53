"""Running a job's units: the pool of workers, dealing out tasks, and each task's workspace.

It may use every folder of `clusters` but `launch`.
"""

from ._executor import Executor, check_losses
from ._shared_storage import SharedFile
from ._survey import count_gpus, supposed_budget
from ._version import this_version
from ._workspace import Workspace

__all__ = [
    "Executor",
    "SharedFile",
    "Workspace",
    "check_losses",
    "count_gpus",
    "supposed_budget",
    "this_version",
]
