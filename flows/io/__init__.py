"""Operations that make an input a `Source`, and a store an output.

It uses `core` and `spec`.
"""

from ._decoding import Decoding, plan_decoding, wants_cudf
from ._first_row import looks_like_names
from ._lanes import in_lanes
from ._passthrough import carry
from ._reader import ROW_NUMBERS, as_matrix, as_table, column_names, columns_named, data_columns
from ._row_digests import Overlap, RowDigest, compare, hash_numbers, hash_texts
from ._sparse_selection import Selection, select_entries
from ._table_writer import Rows, TableTarget, UnitWriter
from ._writer import (
    admit_writing,
    check_writable,
    counted,
    extent_of,
    finish_target,
    npy_layout,
    table_target,
    write_output,
)

__all__ = [
    "ROW_NUMBERS",
    "Decoding",
    "Overlap",
    "RowDigest",
    "Rows",
    "Selection",
    "TableTarget",
    "UnitWriter",
    "admit_writing",
    "as_matrix",
    "as_table",
    "carry",
    "check_writable",
    "column_names",
    "columns_named",
    "compare",
    "counted",
    "data_columns",
    "extent_of",
    "finish_target",
    "hash_numbers",
    "hash_texts",
    "in_lanes",
    "looks_like_names",
    "npy_layout",
    "plan_decoding",
    "select_entries",
    "table_target",
    "wants_cudf",
    "write_output",
]
