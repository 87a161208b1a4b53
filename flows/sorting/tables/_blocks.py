"""A run: keyed rows in order, as blocks that are held in RAM or stored in scratch.

A stored block is one file, with all its columns packed as an Arrow IPC message.
"""

import uuid
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from fastcrc.crc32 import iscsi as crc32c

from ....chunked import BudgetError
from ....chunked.arrays import ceil_div
from ....chunked.display import show_size
from ....chunked.errors import lost_work
from ....chunked.fs import open_native, remove, replacing
from ._plan import TablePlan
from ._recipe import Recipe, Scale


class Held(NamedTuple):
    first: bytes  # the first row's last column
    weight: int
    batch: pa.RecordBatch


class Stored(NamedTuple):
    first: bytes
    weight: int
    name: str  # of its file
    checksum: int


Block = Held | Stored
Run = list[Block]


def first_key(batch: pa.RecordBatch) -> bytes:
    return batch.column(batch.num_columns - 1)[0].as_py()


def paths_of(folder: Path, blocks: Iterable[Block]) -> list[Path]:
    return [folder / block.name for block in blocks if isinstance(block, Stored)]


class BlockFiles:
    """Stores and loads blocks, for any of a task's threads.

    Each task has a folder of its own, so that one which is run twice does not write over itself.
    No other task needs a block that its own maker loads, which is therefore removed.
    """

    def __init__(self, folder: Path, recipe: Recipe, plan: TablePlan) -> None:
        self._folder, self._own, self._numbers = folder, uuid.uuid4().hex[:12], count()
        self._schema, self._scale, self._plan = (
            recipe.keyed_schema,
            Scale(recipe.keyed_schema),
            plan,
        )

    def store(self, batch: pa.RecordBatch) -> Run:
        run: Run = []
        for rows, weight in self._scale.split(batch, self._plan.block_bytes):
            self._check_row(weight if len(rows) == 1 else 0)
            name, packed = f"{self._own}/{next(self._numbers)}", rows.serialize()
            with replacing(self._folder / name) as draft, draft.open("wb") as file:
                file.write(packed)
            run.append(Stored(first_key(rows), weight, name, crc32c(memoryview(packed).cast("B"))))
        return run

    def load(self, block: Block) -> pa.RecordBatch:
        if isinstance(block, Held):
            return block.batch
        path = self._folder / block.name
        try:
            with open_native(path) as file:
                packed = file.read_buffer()
        except FileNotFoundError:
            raise lost_work(path) from None
        if crc32c(memoryview(packed).cast("B")) != block.checksum:
            raise lost_work(path)
        if block.name.startswith(self._own):
            remove(path)
        return pa.ipc.read_record_batch(packed, self._schema)

    def _check_row(self, weight: int) -> None:
        longest, memory = self._plan.longest_row, self._plan.memory
        if weight > longest:
            enough = ceil_div(memory * weight * 5, longest * 4 << 20) << 20
            raise BudgetError(
                f"a row takes {show_size(weight)} with its key, which is too much for "
                f"{show_size(memory)} of memory. It needs at least --memory {show_size(enough)}."
            )
