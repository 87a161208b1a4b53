"""What is asked of a covariance, and which requests have no meaning."""

from dataclasses import dataclass

import numpy as np

from ....chunked import InputError
from ._edges import EdgeRule


@dataclass(frozen=True)
class CovRequest:
    """The options of `cov` that do not choose the data."""

    corr: bool = False
    ddof: int = 1
    center: bool = True
    spearman: bool = False
    pooled: bool = False
    missing: str = "propagate"
    min_periods: int = 0
    halflife: float | None = None
    shrinkage: str | float | None = None
    edges: EdgeRule | None = None
    dtype: np.dtype | None = None
    tensor: bool = True
    allow_repeats: bool = False

    @property
    def pairwise(self) -> bool:
        return self.missing == "pairwise"

    def check(self, *, by: bool, weights: bool, against: bool, start: bool) -> None:
        """Refuse options that clash. The keywords say which of those were given."""
        weighted, spearman = weights or self.halflife is not None, self.spearman
        estimated = f"--shrinkage {self.shrinkage}" if isinstance(self.shrinkage, str) else ""
        for clash, message in [
            (self.pooled and not by, "--pooled needs classes. Name them with --by."),
            (self.edges and by and not self.pooled, "edges need one matrix. Add --pooled."),
            (self.pairwise and self.pooled, "--pooled cannot be pairwise. Use --missing drop."),
            (
                self.min_periods and not self.pairwise,
                "--min-periods counts each pair's rows. Add --missing pairwise.",
            ),
            (
                spearman and self.pairwise,
                "--method spearman cannot be pairwise, since each pair would need its own ranks. "
                "Use --missing drop.",
            ),
            (
                spearman and start,
                "--method spearman cannot take --start: new rows change old ranks.",
            ),
            (spearman and weighted, "--method spearman takes no --weights or --halflife."),
            (
                spearman and not self.center,
                "--method spearman is always centred. Drop --no-center.",
            ),
            (
                self.shrinkage is not None and against,
                "--shrinkage needs a matrix with a diagonal, and --against gives none.",
            ),
            (
                estimated and weighted,
                f"{estimated} is defined for rows of equal weight. Give a number from 0 to 1.",
            ),
            (
                estimated and self.pairwise,
                f"{estimated} needs whole rows. Give a number from 0 to 1, or use --missing drop.",
            ),
            (
                self.shrinkage == "ledoit-wolf" and start,
                "--shrinkage ledoit-wolf needs the rows behind --start. Use oas, or a number.",
            ),
        ]:
            if clash:
                raise InputError(message)
