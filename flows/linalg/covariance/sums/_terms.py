"""What the kernels share."""

from typing import NamedTuple

from .....clusters.device import Array

DEPTH_STEP = 16  # a panel of integers has a multiple of so many rows, as tensor cores need


class Terms(NamedTuple):
    """A band of sparse rows. Each entry is a term, to be multiplied by a range of the partners.

    The terms are in the order of their columns. The partners are the entries again, by rows.
    """

    values: Array
    partner_values: Array
    columns: Array
    firsts: Array
    stops: Array
    partner_columns: Array
