"""A few values that the user gives by id, on their way into a vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....chunked import InputError
from ....clusters.device import Array
from ...io.inputs import as_series
from ..engine import Engine

ENTRY_BYTES = 64  # on the device, with the temporaries of using it


@dataclass(frozen=True)
class VectorEntries:
    """Some values of a vector, each given once."""

    numbers: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def on_device(self, engine: Engine) -> dict[int, tuple[Array, Array, Array]]:
        """By the start of each of the engine's slices: rows within it, columns and values."""
        found = {}
        for part in engine.vectors.slices:
            own = (part.start <= self.numbers) & (self.numbers < part.stop)
            arrays = self.numbers[own] - part.start, self.columns[own], self.values[own]
            found[part.start] = tuple(map(engine.xp.asarray, arrays))
        return found


def as_mapping(values: Any, option: str) -> dict[Any, Any] | None:
    """A mapping, or a Series from its index to its values, as a dict. None for anything else."""
    if (series := as_series(values)) is None:
        return dict(values) if isinstance(values, Mapping) else None
    if not series.index.is_unique:
        twice = series.index[series.index.duplicated()].tolist()[0]
        raise InputError(f"{option}: the Series' index has {twice!r} twice. Give it one value.")
    return dict(series.items())
