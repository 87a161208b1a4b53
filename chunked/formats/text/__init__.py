"""Delimited text and JSON Lines: finding a dialect and a header, parsing blocks, and writing.

It may use all that `formats` has and uses, but not `parquet`.
"""

from ._blocks import COMPRESSIONS, TextPosition, blocks, lines_from, suffix_of
from ._dialect import Dialect
from ._header import is_usual
from ._json_lines import JsonLines
from ._plain_text import may_be_plain, plain_rows
from ._sniffer import open_text
from ._spelling import json_type, read_back_as
from ._text_file import TextFile, widening
from ._text_parser import UNFILLED, NeedsWiderType
from ._writer import CsvFormat, CsvStyle, JsonFormat

__all__ = [
    "COMPRESSIONS",
    "UNFILLED",
    "CsvFormat",
    "CsvStyle",
    "Dialect",
    "JsonFormat",
    "JsonLines",
    "NeedsWiderType",
    "TextFile",
    "TextPosition",
    "blocks",
    "is_usual",
    "json_type",
    "lines_from",
    "may_be_plain",
    "open_text",
    "plain_rows",
    "read_back_as",
    "suffix_of",
    "widening",
]
