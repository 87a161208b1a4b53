"""The covariance as an operator, on a worker: a stored matrix, or the data itself.

Each worker streams its share of the rows, and keeps what it can of them for the next pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....chunked.arrays import Source
from ....clusters.device import Array
from ....clusters.exchange import Peers
from ....clusters.executor import Workspace
from ..dense import dense_kernels, send_array
from ..panels import KeepingFeed, PiecePlan, stored_bytes, stream_panels
from ._krylov import Operator


@dataclass(frozen=True)
class Covariance:
    """C = F S F, where F is diagonal, and S is the `source` or else the covariance of its rows."""

    source: Source
    factors: np.ndarray  # F. A variable whose factor is 0 is not looked at
    means: np.ndarray | None = None  # where the source is the data. They stand in for any NaN
    center: bool = True


class StreamedOperator:
    """One worker's part of each image."""

    def __init__(self, given: Covariance, rows: range, pieces: PiecePlan, space: Workspace) -> None:
        self._given, self._rows, self._pieces, self._space = given, rows, pieces, space
        self._kernels, self._arrays = dense_kernels(space.device), space.arrays
        self._feed = KeepingFeed(space, len(rows) * len(given.factors) * stored_bytes(given.source))
        shifts = np.zeros(len(given.factors)) if given.means is None else given.means
        send_array(space, np.where(given.factors == 0, 0, shifts), self._arrays["shifts"])
        send_array(space, given.factors, self._arrays["factors"])

    def __call__(self, vectors: Array, images: Array) -> None:
        images.fill(0)
        if self._given.means is None:
            self._by_matrix(vectors, images)
        else:
            self._by_data(vectors, images)

    def _panels(self) -> Iterator[tuple[range, Array]]:
        given, arrays = self._given, self._arrays
        scaling = arrays["shifts"], arrays["factors"], given.means is not None
        return stream_panels(
            self._space,
            self._pieces,
            given.source,
            self._rows,
            arrays["panel"],
            *scaling,
            self._feed,
        )

    def _by_matrix(self, vectors: Array, images: Array) -> None:
        for rows, panel in self._panels():
            self._kernels.multiply(vectors, panel.T, images[:, rows.start : rows.stop])
        factors = self._arrays["factors"]
        images *= factors
        self._space.backend.xp.copyto(images, 0.0, where=factors == 0)  # such rows may be NaN

    def _by_data(self, vectors: Array, images: Array) -> None:
        """Xᵀ(XV), from one reading of each panel. The panels' parts are added in float64."""
        kernels, arrays, count = self._kernels, self._arrays, len(vectors)
        observations, single = self._given.source.shape[0], "narrow vectors" in arrays
        narrow = arrays["narrow vectors"][:count] if single else vectors
        if single:
            narrow[...] = vectors
        for _, panel in self._panels():
            scores = arrays["scores"][: count * len(panel)].reshape(count, len(panel))
            kernels.multiply(narrow, panel.T, scores, 1 / (observations - 1))
            if single:
                kernels.multiply(scores, panel, arrays["narrow images"][:count])
                images += arrays["narrow images"][:count]
            else:
                kernels.multiply(scores, panel, images, 1, 1)
        if not self._given.center:  # the means' own part, which the panels lack
            means = (arrays["shifts"] * arrays["factors"])[None]
            kernels.multiply(vectors, means.T, along := self._space.backend.xp.empty((count, 1)))
            kernels.multiply(along, means, images, len(self._rows) / (observations - 1), 1)


class SharedOperator:
    """The sum of all the workers' parts. The first worker calls it, and the others `serve`."""

    def __init__(self, own: Operator, peers: Peers, space: Workspace) -> None:
        self._own, self._peers, self._space = own, peers, space
        self._piece = space.buffers.outbound.size

    def __call__(self, vectors: Array, images: Array) -> None:
        space = self._space
        self._peers.gather(len(vectors))
        self._trade(space.pipeline.fetch(vectors.reshape(-1)), None)
        self._own(vectors, images)
        self._trade(np.empty(0), others := np.zeros(images.size))
        flat = images.reshape(-1)
        for place, piece in space.pipeline.send(others):
            flat[place] += piece

    def dismiss(self) -> None:
        self._peers.gather(0)

    def serve(self) -> None:
        space = self._space
        while count := self._peers.gather(None)[0]:
            vectors, images = (space.arrays[name][:count] for name in ("basis", "images"))
            self._trade(np.empty(0), received := np.zeros(vectors.size))
            send_array(space, received, vectors)
            self._own(vectors, images)
            self._trade(space.pipeline.fetch(images.reshape(-1)), None)

    def _trade(self, offered: np.ndarray, total: np.ndarray | None) -> None:
        for _, start, piece in self._peers.trade(offered, self._piece):
            if total is not None:
                total[start : start + len(piece)] += piece
