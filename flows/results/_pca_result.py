"""Principal components as a result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...chunked import Matrix
from ...chunked.arrays import read_all
from ...chunked.display import grid
from ...chunked.stores import matrix_statistics
from ._matrix_result import MatrixResult

_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PcaResult(MatrixResult):
    """A `MatrixResult` whose rows are principal components, `PC1` and on, from the largest down.

    Each has the length 1, and its entry of largest magnitude is positive.

    Attributes
    ----------
    components : ndarray
        Components by variables. Reading this loads them.
    explained_variance : ndarray
        The variance along each component.
    explained_variance_ratio : ndarray
        That, as a share of all the variables' variance.
    residuals : ndarray
        For each component v with the variance λ, |Cv - λv| over the larger of λ and √ε λ₁.
    scales : ndarray
        What each variable was divided by, once its entry in `means` was subtracted.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.pca([[-2.0, 0.0], [2.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
    >>> result.explained_variance_ratio.round(6), result.row_names
    (array([0.8, 0.2]), ('PC1', 'PC2'))
    """

    explained_variance: np.ndarray
    explained_variance_ratio: np.ndarray
    residuals: np.ndarray
    scales: np.ndarray
    _first_scores: np.ndarray | None = None  # of some observations, on the first two components

    @classmethod
    def _describe(cls, data: Matrix) -> dict[str, Any]:
        statistics, fields = matrix_statistics(data), super()._describe(data)
        for name in ("explained_variance", "explained_variance_ratio", "residuals", "scales"):
            fields[name] = read_all(statistics[name])
        if "first_scores" in statistics:
            fields["_first_scores"] = read_all(statistics["first_scores"])
        return fields

    @property
    def components(self) -> np.ndarray:
        return self.to_numpy()

    def plot(self, ax: Any = None) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The scree and, beside it, up to 2,048 observations' first two scores.

        Returns Matplotlib's axes of the scree. The components of a covariance have no scores.
        """
        from ..plotting import plot_components

        return plot_components(self.explained_variance_ratio, self._first_scores, ax)

    def __repr__(self) -> str:
        columns = self.row_names or (), self.explained_variance, self.explained_variance_ratio
        rows = [
            (name, float(a), float(b), float(c))
            for name, a, b, c in zip(*columns, self.residuals, strict=True)
        ]
        title = f"{self.shape[0]:,} principal components of {self.shape[1]:,} variables"
        return grid(title, ["", "variance", "share", "residual"], rows[:_SHOWN])
