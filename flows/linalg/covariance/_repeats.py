"""Keeping a running covariance from counting the same rows twice.

A result in Zarr keeps a digest of each input that went into it. An input that is added to an
earlier result is read once more, to be compared with those. Any other has only its first rows
read, so that its digest costs next to nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import (
    ChunkedArray,
    Joined,
    Source,
    attributes_of,
    change_group,
    spans,
    unchecked,
    whole_grains,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage
from ...core import Context, Input
from ...io import Overlap, RowDigest, compare, hash_numbers
from ._start import EarlierCovariance

_ATTRIBUTE = "outcore_inputs"
_FIRST_VALUES, _FIRST_ROWS = 1 << 18, 16  # the least that a digest covers, of an input so large
_VALUE_BYTES = 128  # a complex value, its hash, and the temporaries of both
_BLOCKS = [1 << power for power in range(20, 7, -1)]  # values at a time


@dataclass(frozen=True)
class DigestPlan:
    """The plan to digest the first `rows` of a source, `block` values at a time."""

    source: Source
    rows: int
    block: int
    stages: tuple[Stage, ...]


def plan_counting(
    context: Context, source: Source, earlier: EarlierCovariance | None, lasting: bool
) -> DigestPlan | None:
    """None where there is nothing to compare with, and the result is not `lasting` for `start`."""
    (rows, columns), (height, width) = source.shape, source.grain
    if not earlier:
        if not lasting:
            return None
        rows = min(rows, max(_FIRST_ROWS, _FIRST_VALUES // columns))
        source = _unchecked(source)  # the tiles will read its chunks whole, and check them

    read_bytes = rows * columns * source.dtype.itemsize if earlier else 0  # a glance is no pass

    def planner(budget: Budget) -> DigestPlan | None:
        for block in _BLOCKS:
            # A thread takes its share of the values, but no less than its rows of one chunk.
            share = max(rows * columns // budget.threads, min(rows, height) * width, _BLOCKS[-1])
            block = max(1, min(block, share, rows * columns))
            each = _VALUE_BYTES * block + source.overhead(block * source.dtype.itemsize)
            threads = max(1, min(budget.threads, budget.host_room // (2 * each)))
            stage = Stage(
                "digest rows", 1, Buffers(inbound=Ring(threads), loose=threads * each), read_bytes
            )
            if budget.holds(stage.buffers):
                return DigestPlan(source, rows, block, (stage,))
        return None

    return context.admit(planner, pin=False)


def _unchecked(source: Source) -> Source:
    if isinstance(source, Joined):
        return Joined(tuple(map(_unchecked, source.sources)))
    return unchecked(source) if isinstance(source, ChunkedArray) else source


def count_once(
    context: Context,
    input: Input,
    plan: DigestPlan,
    earlier: EarlierCovariance | None,
    allow_repeats: bool,
) -> list[RowDigest]:
    """Refuse rows that `earlier` has counted. Returns the digests of all the result's inputs."""
    counted = []
    if earlier and earlier.matrix.path:
        counted = list(
            map(RowDigest.decode, attributes_of(earlier.matrix.path).get(_ATTRIBUTE, ()))
        )
    ((own, overlaps),) = context.executor.run(plan.stages[0], [partial(_compare, plan, counted)])
    if earlier and not allow_repeats and any(each.repeats for each in overlaps):
        raise InputError(
            f"{input.name} has rows that --start {earlier.name} has counted already. Leave them "
            "out or, to count them again, pass --allow-repeats."
        )
    return [*counted, own]


def keep_digests(store: Path, digests: Sequence[RowDigest]) -> None:
    if digests:
        change_group(store, {_ATTRIBUTE: [each.encode() for each in digests]})


def _compare(
    plan: DigestPlan, counted: Sequence[RowDigest], space: Workspace
) -> tuple[RowDigest, list[Overlap]]:
    return compare(_hashes(plan, space), counted)


def _hashes(plan: DigestPlan, space: Workspace) -> Iterator[np.ndarray]:
    """Blocks follow the source's chunks, so that each is read about once."""
    source, columns = plan.source, plan.source.shape[1]
    tall = max(min(source.grain[0], plan.rows), plan.block // columns, 1)
    height = whole_grains(min(tall, plan.block), source.grain[0])
    width = whole_grains(max(1, plan.block // height), source.grain[1])
    strips = list(spans(0, columns, width))

    def hash_block(corners: tuple[int, int, int, int], _: np.ndarray) -> np.ndarray:
        top, bottom, left, right = corners
        source.read(values := np.empty((bottom - top, right - left), source.dtype), top, left)
        return hash_numbers(values, left)

    blocks = ((*band, *strip) for band in spans(0, plan.rows, height) for strip in strips)
    hashed = space.pipeline.map(hash_block, blocks)
    for top, bottom in spans(0, plan.rows, height):
        hashes = np.zeros(bottom - top, np.uint64)
        for _ in strips:
            hashes += next(hashed)
        space.progress(bottom / plan.rows)
        yield hashes
