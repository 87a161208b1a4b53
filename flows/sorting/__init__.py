"""A stable sort, as flows and as operations that others call; and grouping rows by class.

Each device sorts runs, and one merge is cut by rank. `tables` sorts Arrow batches, and the rest
arrays of numbers. It uses `job` and all below it.
"""

from ._batches import SortBatch, Sorted, sort_batches
from ._driver import sort_and_consume, sort_records
from ._flow import sort
from ._grouping import group_rows, plain_labels
from ._kernels import sort_kernels
from ._permutations import invert, take
from ._plan import SortPlan, work_bytes
from ._records import Records, SortKey
from .tables import order_rows

__all__ = [
    "Records",
    "SortBatch",
    "SortKey",
    "SortPlan",
    "Sorted",
    "group_rows",
    "invert",
    "order_rows",
    "plain_labels",
    "sort",
    "sort_and_consume",
    "sort_batches",
    "sort_kernels",
    "sort_records",
    "take",
    "work_bytes",
]
