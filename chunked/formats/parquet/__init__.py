"""Parquet: streaming its pages, reading its row groups in place, and writing it.

It may use all that `formats` has and uses, but not `text`.
"""

from ._checksums import pages_are_sound
from ._file import opened, spelled
from ._footers import block_of
from ._reader import ParquetFiles, ParquetPart
from ._row_groups import RowGroups
from ._writer import ParquetFormat

__all__ = [
    "ParquetFiles",
    "ParquetFormat",
    "ParquetPart",
    "RowGroups",
    "block_of",
    "opened",
    "pages_are_sound",
    "spelled",
]
