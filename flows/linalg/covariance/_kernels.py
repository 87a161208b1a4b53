"""The kernels of covariance, which `_cpu.py` and `_gpu.py` both implement."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ....clusters.device import Array
from ....clusters.memory import Device
from . import _cpu
from ._panel import Group


class PanelProducts(Protocol):
    """Sums `panel.T @ panel` into tiles. The panel is strips, each as wide as a tile.

    Each column is scaled so that its squares sum to just under 2^30. So no tile overflows or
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
        self, piece: Array, shifts: Array, moments: Array, seen: int, centred: bool, panel: Array
    ) -> None:
        """Add a piece's rows to the `seen` rows' moments, and to `panel` less their own mean.

        `panel` has one row more than the piece. That row is Chan's correction, so that `panel.T @
        panel` is just what the piece adds to the co-moments. Unless `centred`, the squares and the
        panel are about the shifts instead.
        """

    def make_products(self, moments: Array, work: Array, side: int, tensor: bool) -> PanelProducts:
        """Start a sum of products. With `tensor`, a GPU may use its tensor cores."""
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
