"""Finding and opening what a user passes. An object in memory is first saved to scratch.

It uses `core` and `spec`, and nothing else of `io`.
"""

from ._job_inputs import Inputs
from ._paths import locate, on_disk
from ._save_options import PIECE_BYTES, SaveOptions, is_from, names_of
from ._series import as_series, row_index

__all__ = [
    "PIECE_BYTES",
    "Inputs",
    "SaveOptions",
    "as_series",
    "is_from",
    "locate",
    "names_of",
    "on_disk",
    "row_index",
]
