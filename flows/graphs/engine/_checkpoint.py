"""An algorithm's vectors on the disk, between two passes.

Every worker has all of each vector, so the first saves them, and any number can go on from there.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ....chunked.arrays import ChunkedArray
from ....clusters.resume import Checkpoints, SavedState
from ._vectors import Vectors


class Checkpoint:
    def __init__(
        self, vectors: Vectors, later: Checkpoints | None, saved: SavedState | None
    ) -> None:
        self._vectors, self._later, self._saved = vectors, later, saved
        self.state: Any = saved and saved.state  # the algorithm's own, or None at the start

    def restore(self, name: str, label: str = "") -> None:
        assert self._saved
        self._vectors.load(name, ChunkedArray.open(self._saved.folder / (label or name)))

    def offer(self, state: Any, *names: str) -> None:
        """Save these, if the last checkpoint is old."""
        if self.due:
            with self.saving(state) as save:
                for name in names:
                    save(name, name)

    @property
    def due(self) -> bool:
        return bool(self._later and self._later.due)

    @contextmanager
    def saving(self, state: Any) -> Iterator[Callable[[str, str], None]]:
        """Yield `save(name, label)`."""
        assert self._later
        with self._later.saving(state) as folder:
            yield lambda name, label: self._vectors.write(name, folder / label)
