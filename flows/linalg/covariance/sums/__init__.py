"""Two ways to sum a block's tiles about fixed shifts, in float64, and to centre them afterwards.

Integers of 8 bits are multiplied exactly, on a GPU's int8 tensor cores. A matrix that is sparse
enough is multiplied entry by entry. Neither loses digits to the centring. It uses `panels`, and
nothing else of covariance.
"""

from ._block import SummedBlock, Totals
from ._integers import IntegerPlan
from ._methods import Method, method_for, plan_sums, row_seconds
from ._sparse import SparsePlan

__all__ = [
    "IntegerPlan",
    "Method",
    "SparsePlan",
    "SummedBlock",
    "Totals",
    "method_for",
    "plan_sums",
    "row_seconds",
]
