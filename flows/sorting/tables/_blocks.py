"""A run: keyed rows in order, as blocks that are held in RAM or stored in scratch.

A stored block has all its columns packed as one Arrow IPC message. A run's blocks lie in a few
files, so that a long merge can free those that it has passed.
"""

import uuid
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ....chunked import BudgetError
from ....chunked.arrays import ceil_div
from ....chunked.display import show_size
from ....chunked.errors import lost_work
from ....chunked.formats import checksum, gathered
from ....chunked.fs import open_native, replacing
from ._plan import TableSortPlan
from ._recipe import Recipe, Scale

_FILES = 3  # or so, for a run


class HeldBlock(NamedTuple):
    first: bytes  # the first row's last column
    weight: int
    batch: pa.RecordBatch


class StoredBlock(NamedTuple):
    first: bytes
    weight: int
    name: str  # of its file
    offset: int
    nbytes: int
    checksum: int


Block = HeldBlock | StoredBlock
Run = list[Block]


def first_key(batch: pa.RecordBatch) -> bytes:
    return batch.column(batch.num_columns - 1)[0].as_py()


def paths_of(folder: Path, blocks: Iterable[Block]) -> list[Path]:
    return [folder / name for name in {b.name for b in blocks if isinstance(b, StoredBlock)}]


class BlockFiles:
    """Stores and loads blocks, for any of a task's threads.

    Each task has a folder of its own, so that one which is run twice does not write over itself.
    """

    def __init__(self, folder: Path, recipe: Recipe, plan: TableSortPlan) -> None:
        self._folder, self._own, self._numbers = folder, uuid.uuid4().hex[:12], count()
        self._schema, self._scale, self._plan = (
            recipe.keyed_schema,
            Scale(recipe.keyed_schema),
            plan,
        )

    def store(self, batch: pa.RecordBatch) -> Run:
        run: Run = []
        blocks = self._scale.split(batch, self._plan.block_bytes)
        for some in gathered(blocks, lambda block: block[1], self._plan.run_bytes // _FILES):
            name, offset = f"{self._own}/{next(self._numbers)}", 0
            with replacing(self._folder / name) as draft, draft.open("wb") as file:
                for rows, weight in some:
                    self._check_row(weight if len(rows) == 1 else 0)
                    file.write(packed := rows.serialize())
                    place = name, offset, packed.size, checksum(packed)
                    run.append(StoredBlock(first_key(rows), weight, *place))
                    offset += packed.size
        return run

    def load(self, block: Block) -> pa.RecordBatch:
        if isinstance(block, HeldBlock):
            return block.batch
        path = self._folder / block.name
        try:
            with open_native(path) as file:
                file.seek(block.offset)
                packed = file.read_buffer(block.nbytes)
        except FileNotFoundError:
            raise lost_work(path) from None
        if packed.size != block.nbytes or checksum(packed) != block.checksum:
            raise lost_work(path)
        return pa.ipc.read_record_batch(packed, self._schema)

    def _check_row(self, weight: int) -> None:
        longest, memory = self._plan.longest_row, self._plan.memory
        if weight > longest:
            enough = ceil_div(memory * weight * 5, longest * 4 << 20) << 20
            raise BudgetError(
                f"a row takes {show_size(weight)} with its key, which is too much for "
                f"{show_size(memory)} of memory. It needs at least --memory {show_size(enough)}."
            )
