"""How the variables are centred and scaled: from the data's moments, or from a covariance."""

from dataclasses import dataclass

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import read_all
from ....chunked.stores import matrix_statistics
from ._columns import ColumnMoments


@dataclass(frozen=True)
class Scaling:
    means: np.ndarray
    variances: np.ndarray  # or mean squares, where there is no centring. NaN leaves a variable out
    standardize: bool
    center: bool

    @classmethod
    def of_moments(
        cls, moments: ColumnMoments, rows: int, standardize: bool, center: bool
    ) -> "Scaling":
        """As if each missing value were its column's mean."""
        means = np.where(moments.counts > 0, moments.means, np.nan)
        squares = moments.squares + (0 if center else rows) * means * means
        return cls(means, squares / (rows - 1), standardize, center)

    @classmethod
    def of_covariance(cls, matrix: Matrix) -> "Scaling":
        facts, statistics = matrix.facts, matrix_statistics(matrix)
        means, variances, counts = (
            read_all(statistics[n]) for n in ("means", "variances", "counts")
        )
        if means.ndim == 2:  # pooled
            weights = [each[1] for each in facts["weights"]] if "weights" in facts else counts[:, 0]
            shares = np.array(weights, "float64") / np.sum(weights)
            means = shares[shares > 0] @ means[shares > 0]
        if not facts["corr"] and (weight := facts.get("shrinkage")):
            variances += weight * (variances[np.isfinite(variances)].mean() - variances)
        return cls(means, variances, facts["corr"], facts.get("center", True))

    @property
    def defined(self) -> np.ndarray:
        return np.isfinite(self.variances)

    @property
    def scales(self) -> np.ndarray:
        """What each variable is divided by: 1 for a constant one, as in scikit-learn."""
        spreads = np.sqrt(np.where(self.standardize & (self.variances > 0), self.variances, 1))
        return np.where(self.defined, spreads, np.nan)

    @property
    def factors(self) -> np.ndarray:
        """What each is multiplied by. It is 0 for one that is constant or is left out."""
        return np.where(self.defined & (self.variances > 0), 1 / self.scales, 0)

    @property
    def total(self) -> float:
        """The variance of all the variables, once they are scaled."""
        return float(
            (np.where(self.defined, self.variances, 0) * self.factors * self.factors).sum()
        )

    def check(self, name: str, wanted: int) -> None:
        if wanted > (count := int(self.defined.sum())):
            raise InputError(
                f"--components {wanted}: only {count:,} variables of {name} have values."
            )
        if not self.total:
            raise InputError(f"{name} has no variable that varies, so it has no components.")
