"""`CohesionKernels` for the GPU."""

from pathlib import Path

from .....clusters.device import Array
from ...rows import RowBlock
from ...rows.cuda import over_rows

_SOURCE = Path(__file__).with_name("kernels.cu")


def count_triangles(
    triangles: Array, links: Array, degrees: Array, held: RowBlock, block: RowBlock
) -> None:
    other = held.entries, held.first, held.last
    over_rows(_SOURCE, "count_triangles", block, *other, triangles, links, degrees)


def lower_cores(cores: Array, slack: Array, chase: bool, lowered: Array, block: RowBlock) -> None:
    over_rows(_SOURCE, "lower_cores", block, cores, slack, int(chase), lowered)
