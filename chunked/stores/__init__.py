"""Our own format: Matrix and Table stores, and every store's checks. Graphs are in `graph`.

It may use every folder of `chunked` but `formats`.
"""

from ._annotations import Coordinate, Grid, Observations, labelled, text_of
from ._concatenation import join_tables
from ._contents import Stored, arrays_of, arrays_of_edges, arrays_of_graph, arrays_of_snapshot
from ._lists import item_type, list_lengths, list_values
from ._matrix import (
    Matrix,
    MatrixWriter,
    Name,
    as_floats,
    bands,
    common_dtype,
    finish_matrix,
    matrix_grids,
    matrix_labels,
    matrix_observations,
    matrix_schema,
    matrix_source,
    matrix_statistics,
    row_labels,
    with_values,
)
from ._network import Network
from ._order import FIRST_KEYS, Order
from ._sparse_values import SPARSE_ARRAYS, finish_sparse_values
from ._store import FORMAT_VERSION, read_root
from ._table import (
    Stacked,
    Table,
    TableWriter,
    carried_metadata,
    column_groups,
    finish_table,
    table_columns,
    table_order,
    table_rows,
    with_table_metadata,
    write_table,
)

__all__ = [
    "FIRST_KEYS",
    "FORMAT_VERSION",
    "SPARSE_ARRAYS",
    "Coordinate",
    "Grid",
    "Matrix",
    "MatrixWriter",
    "Name",
    "Network",
    "Observations",
    "Order",
    "Stacked",
    "Stored",
    "Table",
    "TableWriter",
    "arrays_of",
    "arrays_of_edges",
    "arrays_of_graph",
    "arrays_of_snapshot",
    "as_floats",
    "bands",
    "carried_metadata",
    "column_groups",
    "common_dtype",
    "finish_matrix",
    "finish_sparse_values",
    "finish_table",
    "item_type",
    "join_tables",
    "labelled",
    "list_lengths",
    "list_values",
    "matrix_grids",
    "matrix_labels",
    "matrix_observations",
    "matrix_schema",
    "matrix_source",
    "matrix_statistics",
    "read_root",
    "row_labels",
    "table_columns",
    "table_order",
    "table_rows",
    "text_of",
    "with_table_metadata",
    "with_values",
    "write_table",
]
