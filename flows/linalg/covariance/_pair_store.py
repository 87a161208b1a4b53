"""The pairs' moments as arrays of a result, so that `start` can add rows to it.

Only what cannot be had otherwise is stored. In a symmetric result, one array serves both variables
of a pair; and the products usually follow from the values.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....chunked.arrays import ChunkedArray
from ._measures import Pairwise
from ._pair_moments import (
    ACROSS_MEAN,
    ACROSS_SQUARES,
    COUNT,
    DOWN_MEAN,
    DOWN_SQUARES,
    FIELDS,
    MEAN_WEIGHT,
    PRODUCTS,
    WEIGHT,
)

_FIELDS = {
    "pair_counts": COUNT,
    "pair_weights": WEIGHT,
    "pair_mean_weights": MEAN_WEIGHT,
    "pair_row_means": DOWN_MEAN,
    "pair_column_means": ACROSS_MEAN,
    "pair_row_squares": DOWN_SQUARES,
    "pair_column_squares": ACROSS_SQUARES,
    "pair_products": PRODUCTS,
}
_MIRRORS = {DOWN_MEAN: ACROSS_MEAN, DOWN_SQUARES: ACROSS_SQUARES}


@dataclass(frozen=True)
class PairStore:
    """The arrays to write, each cut like the result's values."""

    arrays: Mapping[int, ChunkedArray]  # by field
    symmetric: bool

    @classmethod
    def beside(
        cls,
        store: Path,
        values: ChunkedArray,
        measure: Pairwise,
        rows: int,
        symmetric: bool,
        shrunk: bool,
    ) -> "PairStore":
        fields = [COUNT, DOWN_MEAN]
        if measure.corr:
            fields.append(DOWN_SQUARES)
        if not symmetric:
            fields += [_MIRRORS[field] for field in fields[1:]]
        if measure.weighted:
            fields += [WEIGHT, MEAN_WEIGHT]
        if measure.weighted or shrunk or measure.least > 2 or not measure.center:
            fields.append(PRODUCTS)
        counts = np.dtype("uint32" if rows < 1 << 32 else "int64")
        arrays = {
            field: replace(
                values, path=store / name, stored=counts if field == COUNT else np.dtype("float64")
            )
            for name, field in _FIELDS.items()
            if field in fields
        }
        return cls(arrays, symmetric)

    def write(self, matrix: int, pairs: np.ndarray, row: int, column: int) -> None:
        for field, array in self._layers(matrix).items():
            array.write(pairs[field], row, column)
            if self.symmetric and row != column:
                array.write(pairs[_MIRRORS.get(field, field)].T, column, row)

    def has(self, matrix: int, chunk: tuple[int, int]) -> bool:
        chunks = {chunk, (chunk[1], chunk[0])} if self.symmetric else {chunk}
        return all(array.has(each) for array in self._layers(matrix).values() for each in chunks)

    def write_metadata(self) -> None:
        for array in self.arrays.values():
            array.write_metadata()

    def _layers(self, matrix: int) -> dict[int, ChunkedArray]:
        return {
            field: array.layer(matrix) if len(array.shape) == 3 else array
            for field, array in self.arrays.items()
        }


def read_pairs(
    read: Callable[[str, np.ndarray, bool], bool], shape: tuple[int, int], corr: bool, ddof: int
) -> np.ndarray:
    """A tile of pairs from a result that was made with `corr` and `ddof`.

    `read(name, out, mirrored)` fills `out` from the array of that name, if there is one.
    """
    pairs = np.zeros((FIELDS, *shape))
    found = {field for name, field in _FIELDS.items() if read(name, pairs[field], False)}
    for name, field in _FIELDS.items():
        if field in _MIRRORS and _MIRRORS[field] not in found:
            read(name, pairs[_MIRRORS[field]], True)
    if WEIGHT not in found:
        pairs[WEIGHT], pairs[MEAN_WEIGHT] = pairs[COUNT], 1
    if PRODUCTS not in found:
        products = pairs[PRODUCTS]
        read("values", products, False)
        if corr:
            products *= np.sqrt(pairs[DOWN_SQUARES]) * np.sqrt(pairs[ACROSS_SQUARES])
        else:
            products *= pairs[COUNT] - ddof
        products[np.isnan(products)] = 0  # of one row or none, or of a constant
    return pairs
