"""What a search keeps on the device. `kernels.cu` has the same layouts."""

from typing import NamedTuple

from .....clusters.device import Array

# A partition's row of the table. Its address is 0 if it is on the disk.
FIRST_EDGE, FIRST_GROUP, EDGES, ROWS, NBYTES, MASK, ADDRESS, COLUMNS = range(8)

# A round's counts: the next frontier, the vertices that were followed, those that were reached for
# the first time, and whether any edges were on the disk.
QUEUED, NEAR, FOUND, LACKING, COUNTS = range(5)

UNREACHED = {"uint32": 0xFFFFFFFF, "float64": float("inf")}
WAITS = 0xFFFFFFFF  # in a frontier, in place of a vertex that has been put off


class SearchState(NamedTuple):
    distances: Array
    ends: Array  # the running total of the rows' lengths: the base's, and then any delta's
    queued: Array  # a bit for each vertex that is in the next frontier
    lowered: Array  # and for each whose distance has fallen since workers last shared theirs
    table: Array
    wanted: Array  # a byte for each group that must be read from the disk
    counts: Array
