"""Other programs' files: what a path holds, and streams of its rows.

Text, Parquet, Arrow IPC and groups of arrays have folders of their own. `cudf_reader` is a door
too, since importing it loads cuDF. It may use every other folder of `chunked`.
"""

from ._arrays import of_array
from ._card_types import decoded_on_card, exact_on_card, parsed_on_card
from ._cell_parsers import (
    as_given,
    checked_digits,
    first_refused,
    parsed,
    whole_numbers,
    with_point,
    without,
)
from ._cells import NULLS, NUMBER_TYPES, is_figure, is_numeral, mostly_figures
from ._entries import Dense, Entries, SparseEntries, as_edges, is_sparse
from ._file_format import EncodedBlock, FileFormat
from ._filter import Filter
from ._given_types import GivenType
from ._identity import content_digest, identity, portable_identity
from ._npz import SparseNpz
from ._open import Dataset, bytes_at, first_file, open_dataset
from ._options import TextOptions
from ._output_formats import OutputOptions
from ._overrides import as_declared, without_header
from ._partitions import partitions
from ._parts import could_match, is_glob, matches, natural, parts_of, top_of
from ._stream import Stream, gathered, past_rows
from ._table_files import Landing, TableFile, Written, checksum
from ._table_stream import TableStream
from ._threads import in_order, read_ahead
from ._time_text import formatted_times, parse_times

__all__ = [
    "NULLS",
    "NUMBER_TYPES",
    "Dataset",
    "Dense",
    "EncodedBlock",
    "Entries",
    "FileFormat",
    "Filter",
    "GivenType",
    "Landing",
    "OutputOptions",
    "SparseEntries",
    "SparseNpz",
    "Stream",
    "TableFile",
    "TableStream",
    "TextOptions",
    "Written",
    "as_declared",
    "as_edges",
    "as_given",
    "bytes_at",
    "checked_digits",
    "checksum",
    "content_digest",
    "could_match",
    "decoded_on_card",
    "exact_on_card",
    "first_file",
    "first_refused",
    "formatted_times",
    "gathered",
    "identity",
    "in_order",
    "is_figure",
    "is_glob",
    "is_numeral",
    "is_sparse",
    "matches",
    "mostly_figures",
    "natural",
    "of_array",
    "open_dataset",
    "parse_times",
    "parsed",
    "parsed_on_card",
    "partitions",
    "parts_of",
    "past_rows",
    "portable_identity",
    "read_ahead",
    "top_of",
    "whole_numbers",
    "with_point",
    "without",
    "without_header",
]
