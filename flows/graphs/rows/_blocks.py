"""What kernels are given. `rows.cuh` has the same layouts."""

from typing import NamedTuple

from ....clusters.device import Array

EMPTY = 0xFFFFFFFF  # a hash table's slot that has no key
SHORT = 256  # a GPU gives a warp to a row of up to this many entries, and a block to a longer one

# How an edge enters its row: at the end, if no neighbour can come twice; or else in a hash table,
# with no value, with its weight added, or with a bit set for the direction in which it runs.
APPEND, MERGE, ADD, MARK = range(4)


class RowBlock(NamedTuple):
    """The rows of the nodes from `first` up to `last`.

    An entry is `width` uint32 words: a neighbour, and then its weight in no word (it is 1), one or
    two. The entries of a row are in no set order. On the CPU, a call takes every `lanes`-th row.
    """

    starts: Array  # for all nodes, the running total of the rows' lengths
    entries: Array
    first: int
    last: int
    width: int
    longest: int
    keys: Array  # room for hash tables, in which the longest row's fits
    sums: Array
    queue: Array  # a GPU's list of long rows, after their number
    lane: int = 0
    lanes: int = 1


class Tables(NamedTuple):
    """Rows that are being gathered, for the nodes from `first` up to `last`: a table for each."""

    places: Array  # for all nodes, the running total of the tables' slots
    keys: Array
    sums: Array  # empty if the rows have no weights
    lengths: Array  # for all nodes
    marks: Array  # two words for every 32 slots, which the kernels use as they like
    first: int
    last: int


class Intake(NamedTuple):
    """How stored edges become entries."""

    mode: int
    side: int  # 0 for in-edges, 1 for out-edges
    scale: float  # a weight times this is rounded to an integer
    degrees: Array  # unless it is empty, a row takes only the neighbours that are busier
    loops: Array  # unless it is empty, a vertex's loops add their weights here
