"""What a stopped job leaves for the next run: its `Journal`, with its checkpoints and pieces.

Of `clusters` it uses only `memory`.
"""

from ._checkpoints import Checkpoints, SavedState
from ._journal import Journal, Pinned
from ._pieces import Pieces
from ._record import Record, fingerprint

__all__ = ["Checkpoints", "Journal", "Pieces", "Pinned", "Record", "SavedState", "fingerprint"]
