"""An array whose compressed chunks are large for the budget, decompressed into scratch.

Any read decompresses the whole of each chunk that it touches, and flows read in small pieces, often
in several passes. This one pass reads blocks as near to a chunk's size as the budget allows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...chunked.arrays import ChunkedArray, Source, View, whole_grains
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, shares, unit_count
from ..core import Context
from ._lanes import Tell, in_lanes

# A chunk's size shows in its source's overhead, which is two to six times as much.
_SMALL_OVERHEAD = 4 << 20  # up to which decompressing again costs little
_MOST_READS = 16  # as the overhead over the bytes of one read
_LARGEST_BLOCK = 1 << 30


@dataclass(frozen=True)
class _CopyPlan:
    copy: ChunkedArray  # each of whose chunks is one read of the source
    threads: int
    stages: tuple[Stage]


def decompressed(context: Context, source: Source) -> Source:
    """The source itself, or the same views of a raw copy. When only planning, none is made."""
    if isinstance(source, View):
        stored = decompressed(context, source.source)
        return source if stored is source.source else replace(source, source=stored)
    nbytes = math.prod(source.shape) * source.dtype.itemsize
    piece = context.budget.on_cpu().ring(nbytes).size
    if not nbytes or source.overhead(0) <= max(_SMALL_OVERHEAD, _MOST_READS * piece):
        return source
    path = context.scratch / context.journal.next_name("decompressed")
    plan = context.admit(partial(_plan_copy, source, nbytes, path))
    if not context.planning:
        context.check_space(nbytes, 0)
        (stage,) = plan.stages
        dealt = shares(list(plan.copy.indices), stage.units)
        context.run(stage, [partial(_copy_blocks, source, plan, blocks) for blocks in dealt])
    return plan.copy


def _plan_copy(source: Source, nbytes: int, path: Path, budget: Budget) -> _CopyPlan | None:
    height, width = map(min, source.grain, source.shape)
    itemsize = source.dtype.itemsize
    wanted = min(height * width * itemsize, _LARGEST_BLOCK)
    overhead = source.overhead(wanted)
    block = min(wanted, budget.host_room - overhead)
    if block < min(wanted, overhead // _MOST_READS):
        return None
    width = whole_grains(min(block // itemsize, width), width)
    height = whole_grains(block // itemsize // width, height)
    copy = ChunkedArray.new(path, source.shape, (height, width), source.dtype)
    blocks, each = math.prod(copy.grid), overhead + copy.chunk_bytes
    threads = min(budget.threads, blocks, budget.host_room // each)
    units = min(blocks, unit_count(nbytes, budget.on_cpu()))
    stage = Stage("decompress input", units, Buffers(loose=threads * each), nbytes, nbytes)
    return _CopyPlan(copy, threads, (stage,))


def _copy_blocks(
    source: Source, plan: _CopyPlan, blocks: Sequence[tuple[int, int]], space: Workspace
) -> None:
    (height, width), (rows, columns) = plan.copy.grain, source.shape

    def copy(index: tuple[int, int], tell: Tell) -> None:
        top, left = index[0] * height, index[1] * width
        values = np.empty((min(height, rows - top), min(width, columns - left)), source.dtype)
        source.read(values, top, left)
        plan.copy.write(values, top, left)
        tell(1, 0, values.nbytes)

    in_lanes(copy, blocks, plan.threads, space)
