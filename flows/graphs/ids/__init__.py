"""Finding the distinct ids among many, of any type, and putting them in order.

An `IdTable` on the device gives each id a code by hashing. When it is full, or its input ends, it
is sorted and saved as a `Dictionary`. Merging the dictionaries gives a `Census` of all the ids.
On the CPU, a `Tally` is quicker for small integers that need no codes.
It uses `sorting` and `core`.
"""

from ._arrays import Ids
from ._kernels import id_kernels
from ._merge import Census, merge_dictionaries
from ._plan import TablePlan, plan_table
from ._table import Dictionary, IdTable
from ._tally import Tally
from ._types import as_ids, describe_ids, id_type, is_bytes, stored_type

__all__ = [
    "Census",
    "Dictionary",
    "IdTable",
    "Ids",
    "TablePlan",
    "Tally",
    "as_ids",
    "describe_ids",
    "id_kernels",
    "id_type",
    "is_bytes",
    "merge_dictionaries",
    "plan_table",
    "stored_type",
]
