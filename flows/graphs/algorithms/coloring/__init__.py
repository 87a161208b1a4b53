"""Colorings and independent sets, in windows of vertices by rank.

It uses what `algorithms` does, and the sort's kernels.
"""

from ._conflicts import check_coloring
from ._flow import color, independent_set

__all__ = ["check_coloring", "color", "independent_set"]
