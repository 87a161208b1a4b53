"""What the search for communities keeps on the device. `kernels.cu` has the same layouts."""

from typing import NamedTuple

from .....clusters.device import Array

# How a node picks a label among its neighbours'.
MOVE = 0  # the one that most raises modularity
REFINE = 1  # likewise, if the node is still alone, and only within its community
SPREAD = 2  # the commonest, and the smallest of those


class Labelling(NamedTuple):
    """Weights are integers, so their sums do not depend on the order in which they are added."""

    labels: Array
    communities: Array
    volumes: Array  # each node's total weight
    totals: Array  # each label's
    active: Array  # whether a node is to choose. In refining, whether it is alone
    woken: Array  # whether it is to choose in the next sweep
    firsts: Array  # for each label, the first node that would move to it, or EMPTY
    moves: Array  # rows of (a node << 32 | its new label, the most total that it can bear there)
    count: Array  # of the moves, and the total of their gains, in `unit`s


class Turn(NamedTuple):
    """A part of a sweep. The nodes whose hash gives this `number` choose at once."""

    rule: int
    penalty: float  # the resolution over the graph's total volume
    unit: float  # of weight, to which gains are rounded down
    wakes: int  # 1 if a node that would move wakes its neighbours
    salt: int
    number: int
    turns: int  # a power of two
