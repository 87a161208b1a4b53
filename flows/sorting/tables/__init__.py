"""The sort of tables: each row is an encoded key, and columns of any type that only come along.

Threads decode pieces of the input straight into sorted runs, which stay in RAM while there is room.
They then merge ranges of the runs, and encode each straight into the output.
"""

from ._driver import TableSort
from ._kernels import order_rows
from ._keys import is_sortable
from ._pieces import as_stream
from ._request import STORED, Request, SortOutcome
from ._store import index_order

__all__ = [
    "STORED",
    "Request",
    "SortOutcome",
    "TableSort",
    "as_stream",
    "index_order",
    "is_sortable",
    "order_rows",
]
