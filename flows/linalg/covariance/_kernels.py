"""The kernels of covariance, which `_cpu.py` and `_gpu.py` both implement."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu, _ranks_cpu
from ._panel import Group, RowWeights


class PanelProducts(Protocol):
    """Sums `panel.T @ panel` into tiles. The panel is strips, each as wide as a tile.

    Each column is scaled so that its squares sum to between 2^20 and 2^30. So no tile overflows or
    underflows, whatever the data's units.
    """

    def prepare(self, panel: Array, corr: bool) -> None:
        """Bring the scales up to date and apply them to the panel, which is then only for `add`."""

    def add(self, panel: Array, groups: Sequence[Group]) -> Iterator[None]:
        """Add the panel to every group, with a step as each is done. Take all of the steps.

        Of a strip by itself, only the lower triangle counts.
        """
        ...


class CovarianceKernels(Protocol):
    """`moments` is float64, with the panel's columns and the rows that `_panel.py` names."""

    def centre(
        self,
        piece: Array,
        shifts: Array,
        moments: Array,
        seen: float,
        centred: bool,
        panel: Array,
        weights: RowWeights | None = None,
        threads: int = 1,
    ) -> None:
        """Add a piece's rows to the `seen` rows' moments, and to `panel` less their own mean.

        `panel` has one row more than the piece. That row is Chan's correction, so that `panel.T @
        panel` is just what the piece adds to the co-moments. Unless `centred`, the squares and the
        panel are about the shifts instead. With `weights`, each of those sums is weighted, and
        `seen` is the earlier rows' weight. A CPU shares the columns among `threads`.
        """

    def make_products(self, moments: Array, work: Array, halves: Array, side: int) -> PanelProducts:
        """Start a sum of products. A GPU uses its tensor cores unless `halves` is empty."""
        ...

    def finish(
        self,
        tile: Array,
        down: Array,
        across: Array,
        corr: bool,
        divisor: float,
        place: str,
        out: Array,
    ) -> None:
        """A tile in the result's units, given the moments of its two strips, over `divisor`.

        Its `place` is "below" the diagonal, "above" it (so mirrored), or on the "diagonal". There
        the lower triangle is mirrored, and the diagonal itself comes from the float64 squares.
        """


def covariance_kernels(device: Device) -> CovarianceKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu


class RankKernels(Protocol):
    """The kernels of ranking, which `_ranks_cpu.py` and `_ranks_gpu.py` both implement."""

    def transpose(self, values: Array, out: Array) -> None:
        """Each row of either array is contiguous."""

    def rank_rows(
        self, values: Array, ranks: Array, batch: int, threads: int, room: Mapping[str, Array]
    ) -> None:
        """Each value's rank in its row, from 1, or the mean of its equals'. A NaN spoils its row.

        Up to `batch` values are sorted at a time: by each of `threads` on the CPU, and on a GPU in
        the arrays `sorted`, `columns` and `work` of `room`.
        """


def rank_kernels(device: Device) -> RankKernels:
    if device == "cpu":
        return _ranks_cpu
    from . import _ranks_gpu  # imports CuPy

    return _ranks_gpu
