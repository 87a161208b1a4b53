"""Counts, means and summed squares, and how those of several sets of rows join."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Moments:
    """Each mean is `shifts + offsets`, kept apart so that differences of means lose no digits."""

    count: float  # the rows or, if they have weights, the sum of those
    shifts: np.ndarray
    offsets: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(
        cls, count: float, shifts: np.ndarray, means: np.ndarray, squares: np.ndarray
    ) -> "Moments":
        """From the kernels' shifts, which may be integers that no float64 holds."""
        low = shifts & 0x7FF if shifts.dtype.kind in "iu" and shifts.itemsize == 8 else 0
        return cls(count, (shifts - low).astype(np.float64), means + low, squares)

    @classmethod
    def empty(cls, columns: int) -> "Moments":
        return cls(0, np.full(columns, np.nan), np.zeros(columns), np.zeros(columns))

    def __getitem__(self, columns: slice) -> "Moments":
        parts = self.shifts, self.offsets, self.squares
        return Moments(self.count, *(part[columns] for part in parts))

    @property
    def means(self) -> np.ndarray:
        return self.shifts + self.offsets


def join(parts: Sequence[Moments], centred: bool = True) -> tuple[Moments, np.ndarray]:
    """The whole's moments by Chan's formula, and a matrix `between`.

    The whole's co-moments are the sum of the parts' and `between.T @ between`. Sums that are not
    `centred` simply add.
    """
    weighty = [part for part in parts if part.count] or parts[:1]  # the others have no mean
    counts, shifts = np.array([part.count for part in weighty], np.float64), weighty[0].shifts
    means = np.stack([part.shifts - shifts + part.offsets for part in weighty])
    mean = means[0] + counts / (counts.sum() or 1) @ (means - means[0])  # exact if all are equal
    between = centred * np.sqrt(counts)[:, None] * (means - mean)
    squares = np.sum([part.squares for part in parts], axis=0) + (between * between).sum(axis=0)
    return Moments(float(counts.sum()), shifts, mean, squares), between
