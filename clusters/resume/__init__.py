"""What a stopped job leaves for the next run: its record and its checkpoints.

It uses no other folder of `clusters`.
"""

from ._checkpoints import Checkpoints, SavedState
from ._record import Record, fingerprint

__all__ = ["Checkpoints", "Record", "SavedState", "fingerprint"]
