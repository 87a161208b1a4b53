"""`Job`: one call of a flow, from opening its input to the commit; and `plan`.

It uses `io`, `results` and what they do. Only a flow's public function makes a job.
"""

from ._job import Job
from ._planning import plan

__all__ = ["Job", "plan"]
