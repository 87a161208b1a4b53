"""What the threads of one task share: its recipe, its files and its device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....clusters.executor import Workspace
from ._blocks import BlockFiles
from ._gather import Bytes
from ._kernels import key_kernels, work_bytes
from ._plan import TableSortPlan
from ._recipe import Recipe

if TYPE_CHECKING:
    from ._card import CardSorter

_FEWEST_ROWS = 4096  # that are worth a trip to the card
_CPU_SECONDS = 30e-9  # for a row


class BatchSorter:
    def __init__(self, recipe: Recipe, plan: TableSortPlan, folder: Path, space: Workspace) -> None:
        self.recipe, self.plan, self.space = recipe, plan, space
        self.files = BlockFiles(folder, recipe, plan)
        self._work, self._turn = space.arrays.get("work"), threading.Lock()
        self.card: CardSorter | None = None

    @contextmanager
    def with_cudf(self) -> Iterator[None]:
        """While this is entered there is a `card`, if the plan has one."""
        if self.plan.card is None:
            yield
            return
        from ._card import card_sorter  # imports cuDF

        with card_sorter(self.recipe, self.plan.card, self.space.pinned) as self.card:
            try:
                yield
            finally:
                self.card = None

    def order_keys(self, keys: Bytes) -> np.ndarray:
        """On the card, unless the thread would be done before its turn came."""
        rows, nbytes = len(keys.offsets) - 1, int(keys.offsets[-1] - keys.offsets[0])
        fits = self._work is not None and work_bytes(rows, nbytes) <= len(self._work)
        if fits and rows >= _FEWEST_ROWS and self._turn.acquire(timeout=rows * _CPU_SECONDS / 2):
            try:
                with self.space.backend.active():
                    return key_kernels(self.space.device).order_keys(keys, self._work)
            finally:
                self._turn.release()
        return key_kernels("cpu").order_keys(keys, None)
