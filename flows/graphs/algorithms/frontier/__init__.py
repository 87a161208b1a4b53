"""The search behind `bfs` and `sssp`, which reads only the rows of its frontier.

It uses `engine`.
"""

from ._search import gpu_patience, search, search_workloads
from ._state import UNREACHED

__all__ = ["UNREACHED", "gpu_patience", "search", "search_workloads"]
