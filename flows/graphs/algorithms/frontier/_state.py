"""What a search keeps on the device. `kernels.cu` has the same layouts."""

from typing import NamedTuple

from .....clusters.device import Array

# A partition's row of the table. Its address is 0 if it is on the disk.
FIRST_EDGE, FIRST_GROUP, EDGES, ROWS, NBYTES, MASK, ADDRESS, COLUMNS = range(8)

# The counts: the rounds that have ended, the vertices reached, the frontier, the next frontier,
# those of the frontier that were within the limit, whether the last round moved the limit, and
# whether any edges were on the disk.
ROUNDS, REACHED, SIZE, QUEUED, NEAR, MOVED, LACKING, COUNTS = range(8)

# The distance beyond which vertices wait, and how far it moves at a time.
LIMIT, REACH, LIMITS = range(3)

QUEUES = (
    "even_queue",
    "odd_queue",
)  # each is the frontier in such rounds, and the next in the others
VERTICES_A_CALL = 1 << 18  # of a kernel that runs many rounds on a CPU: progress is told between
UNREACHED = {"uint32": 0xFFFFFFFF, "float64": float("inf")}
WAITS = 0xFFFFFFFF  # in a frontier, in place of a vertex that has been put off


class SearchState(NamedTuple):
    distances: Array
    even_queue: Array
    odd_queue: Array
    ends: Array  # the running total of the rows' lengths: the base's, and then any delta's
    queued: Array  # a bit for each vertex that is in the next frontier, or without weights was
    lowered: Array  # and for each whose distance has fallen since workers last shared theirs
    table: Array
    wanted: Array  # a byte for each group that must be read from the disk
    counts: Array
    limits: Array
