"""What several searches keep on the device. `kernels.cu` has the same layout."""

from typing import NamedTuple

from .....clusters.device import Array

UNSEEN = 0xFFFFFFFF
VISIT_BYTES = 20


class Searches(NamedTuple):
    """A *visit* is a vertex in one search: the search's number times the vertices, plus its own."""

    levels: Array  # for each visit, or UNSEEN
    paths: Array  # for each visit, the shortest ones to it
    visits: Array  # in the order of their levels
    count: Array  # of those
    scores: Array  # for each vertex, the total over all searches so far
    squares: Array  # and that of their squares
