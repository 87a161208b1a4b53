"""Operations that read a batch of edges, find them in a graph, and write the difference.

It uses `build`, `engine` and the `OpenGraph`.
"""

from ._batches import read_batch
from ._columns import settle_first_row
from ._delta import NEW_ID_BYTES, UpdateCounts, UpdateRequest, apply, choices_of
from ._dictionary import load_dictionary
from ._edge_lookup import find_reversed
from ._kernels import update_kernels
from ._retraction import copies_left

__all__ = [
    "NEW_ID_BYTES",
    "UpdateCounts",
    "UpdateRequest",
    "apply",
    "choices_of",
    "copies_left",
    "find_reversed",
    "load_dictionary",
    "read_batch",
    "settle_first_row",
    "update_kernels",
]
