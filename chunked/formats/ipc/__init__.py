"""Arrow's IPC files, also known as Feather, and its IPC streams.

It may use all that `formats` has and uses, but not `parquet` or `text`.
"""

from ._reader import ArrowFiles
from ._writer import ArrowFormat

__all__ = ["ArrowFiles", "ArrowFormat"]
