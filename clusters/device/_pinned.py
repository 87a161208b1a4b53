"""The host memory of a GPU's transfer rings, which a worker keeps from one stage to the next."""

import numpy as np

from ._backend import Backend
from ._choice import backend_for


class PinnedRings:
    """Pinning a stage's rings, and unpinning them, takes longer than a short stage does."""

    def __init__(self) -> None:
        self._backend: Backend | None = None
        self._memory = np.empty(0, np.uint8)

    @property
    def nbytes(self) -> int:
        return len(self._memory)

    def lend(self, nbytes: int) -> np.ndarray:
        """Lend `nbytes`. Any earlier loan has ended."""
        if nbytes > self.nbytes:
            self.close()
            self._backend = backend_for("gpu")
            self._memory = self._backend.allocate_host(nbytes)
        return self._memory[:nbytes]

    def close(self) -> None:
        backend, self._backend, self._memory = self._backend, None, np.empty(0, np.uint8)
        if backend:
            backend.close()
