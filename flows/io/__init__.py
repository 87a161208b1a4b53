"""Operations that make an input a `Source`, and a store an output.

It uses `core` and `spec`.
"""

from ._decoding import Decoding, plan_decoding
from ._first_row import looks_like_names
from ._lanes import in_lanes
from ._passthrough import carry
from ._reader import ROW_NUMBERS, as_matrix, as_table, column_names, columns_named, data_columns
from ._row_digests import Overlap, RowDigest, compare, hash_numbers, hash_texts
from ._sparse_selection import Selection, select_entries
from ._writer import admit_writing, counted, extent_of, npy_layout, write_output

__all__ = [
    "ROW_NUMBERS",
    "Decoding",
    "Overlap",
    "RowDigest",
    "Selection",
    "admit_writing",
    "as_matrix",
    "as_table",
    "carry",
    "column_names",
    "columns_named",
    "compare",
    "counted",
    "data_columns",
    "extent_of",
    "hash_numbers",
    "hash_texts",
    "in_lanes",
    "looks_like_names",
    "npy_layout",
    "plan_decoding",
    "select_entries",
    "write_output",
]
