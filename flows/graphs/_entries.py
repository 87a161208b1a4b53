"""A few values that the user gives by id, on their way into a vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...clusters._backend import Array
from .engine._engine import Engine

ENTRY_BYTES = 64  # on the device, with the temporaries of using it


@dataclass(frozen=True)
class Entries:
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


def as_mapping(values: Any) -> dict[Any, Any] | None:
    """A pandas Series is no `Mapping`, and iterating over one gives its values, not its ids."""
    return (
        dict(values.items())
        if hasattr(values, "items") and not hasattr(values, "columns")
        else None
    )
