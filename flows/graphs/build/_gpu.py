"""`BuildKernels` for the GPU."""

from pathlib import Path

from ....chunked.arrays import ceil_div
from ....chunked.stores.graph import Partition, group_count
from ....clusters.device import Array
from ....clusters.device.cuda import kernel
from ..engine.cuda import BLOCK, over_edges, weight_macros

_SOURCE = Path(__file__).with_name("kernels.cu")


def measure(keys: Array, work: Array) -> tuple[int, int]:
    groups = group_count(len(keys))
    kernel(_SOURCE, "measure_groups")(ceil_div(32 * groups, BLOCK), BLOCK, keys, len(keys), work)
    kernel(_SOURCE, "scan_headers")(1, 32, work, groups)
    gap_bytes, rows = work[2 * groups : 2 * groups + 2].tolist()
    return rows, gap_bytes


def pack(keys: Array, work: Array, rows: int, out: Array) -> None:
    out.fill(0)
    blocks = ceil_div(32 * group_count(len(keys)), BLOCK)
    kernel(_SOURCE, "pack_groups")(blocks, BLOCK, keys, len(keys), work, rows, out)


def count_edges(
    weights: str | None,
    in_degrees: Array,
    out_degrees: Array,
    out_weights: Array | None,
    loops: Array,
    partition: Partition,
    packed: Array,
) -> None:
    launch = kernel(_SOURCE, "count_edges", **weight_macros(weights))
    sums = 0 if out_weights is None else out_weights  # a null pointer
    over_edges(launch, partition, packed, in_degrees, out_degrees, sums, loops)
