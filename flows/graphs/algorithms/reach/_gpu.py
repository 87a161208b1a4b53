"""`ReachKernels` for the GPU."""

from pathlib import Path

from .....chunked.stores.graph import Partition
from .....clusters.device import Array
from .....clusters.device.cuda import kernel
from ...engine.cuda import over_edges

_SOURCE = Path(__file__).with_name("kernels.cu")


def spread(marks: Array, changed: Array, partition: Partition, packed: Array) -> None:
    over_edges(kernel(_SOURCE, "spread"), partition, packed, marks, changed)


def widen(marks: Array, changed: Array, partition: Partition, packed: Array) -> None:
    over_edges(kernel(_SOURCE, "widen"), partition, packed, marks, changed)


def pick_edges(
    marks: Array,
    groups: Array,
    depths: Array,
    inward: Array,
    outward: Array,
    partition: Partition,
    packed: Array,
) -> None:
    vectors = marks, groups, depths, inward, outward
    over_edges(kernel(_SOURCE, "pick_edges"), partition, packed, *vectors)
