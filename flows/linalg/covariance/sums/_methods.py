"""Which way a matrix's products are quickest to sum."""

from typing import Literal

import numpy as np

from .....chunked.arrays import CsrArray, Source
from .....clusters.memory import Budget, Device
from ._integers import IntegerPlan
from ._sparse import SparsePlan

Method = Literal["integers", "sparse"]

# Rough seconds, which only have to rank the methods: for a product, and for a value or an entry.
_DENSE = {"cpu": (1e-11, 2e-9), "gpu": (1.4e-14, 1e-11)}  # in float32; twice that in float64
_INTEGERS = {"cpu": (1e-11, 1e-9), "gpu": (2.5e-15, 1e-11)}
_SPARSE = {"cpu": (5e-10, 3e-8), "gpu": (1.5e-11, 8e-9)}


def method_for(source: Source, products: np.dtype, device: Device) -> Method | None:
    """None where centred panels of `products` are the better way."""
    if source.dtype.kind in "biu" and source.dtype.itemsize == 1:
        return "integers"
    if not isinstance(source, CsrArray):
        return None
    dense = _seconds(source.width, *_DENSE[device]) * products.itemsize / 4
    return "sparse" if row_seconds("sparse", source, device) < dense else None


def row_seconds(method: Method, source: Source, device: Device) -> float:
    if method == "integers":
        return _seconds(source.shape[1], *_INTEGERS[device])
    assert isinstance(source, CsrArray)
    return _seconds(source.density * source.width, *_SPARSE[device])


def _seconds(values: float, product: float, value: float) -> float:
    return values * values / 2 * product + values * value


def plan_sums(
    method: Method, source: Source, rows: int, side: int, width: int, step: int, budget: Budget
) -> IntegerPlan | SparsePlan:
    """For up to `rows` rows, and blocks whose strips of `side` columns are `width` in all."""
    if method == "integers":
        return IntegerPlan.of(source, rows, side, width, step, budget)
    return SparsePlan.of(source, rows, width, budget)
