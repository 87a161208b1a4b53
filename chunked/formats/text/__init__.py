"""Delimited text: finding a file's dialect and header, parsing its blocks, and writing CSV.

It may use all that `formats` has and uses, but not `parquet`.
"""

from ._blocks import COMPRESSIONS, TextPosition, blocks, lines_from, suffix_of
from ._dialect import Dialect
from ._header import is_usual
from ._sniffer import open_text
from ._text_file import UNFILLED, NeedsWiderType, TextFile, widening
from ._writer import CsvStyle, write_csv

__all__ = [
    "COMPRESSIONS",
    "UNFILLED",
    "CsvStyle",
    "Dialect",
    "NeedsWiderType",
    "TextFile",
    "TextPosition",
    "blocks",
    "is_usual",
    "lines_from",
    "open_text",
    "suffix_of",
    "widening",
    "write_csv",
]
