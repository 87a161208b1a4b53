"""`UpdateKernels` for the GPU."""

from functools import partial
from pathlib import Path

from ....chunked.stores.graph import Partition
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ..engine.cuda import over_edges, over_items

_SOURCE = Path(__file__).with_name("kernels.cu")
_launch = partial(over_items, _SOURCE)


def look_up(ids: Array, numbers: Array, wanted: Array, out: Array) -> None:
    _launch("look_up", len(wanted), ids, numbers, len(ids), wanted, out)


def mirror(keys: Array, out: Array, loops: bool) -> None:
    _launch("mirror", len(keys), keys, out, int(loops))


def mark_keys(keys: Array, others: Array, value: int, found: Array) -> None:
    _launch("mark_keys", len(others), keys, len(keys), others, value, found)


def sift(keys: Array, found: Array, value: int, counts: Array) -> None:
    _launch("sift", len(keys), keys, found, value, counts)


def find_edges(
    keys: Array,
    found: Array,
    span: tuple[int, int],
    positions: Array,
    counts: Array,
    partition: Partition,
    packed: Array,
) -> None:
    listing = *span, positions, len(positions), counts, partition.position
    over_edges(kernel(_SOURCE, "find_edges"), partition, packed, keys, len(keys), found, *listing)
