"""What an algorithm asks of the engine."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....chunked.arrays import Source
from ....chunked.stores.graph import Adjacency
from ....clusters.memory import Buffer

# The kernels know these by their places.
COMBINE2 = ("value", "times", "plus", "min", "max", "and")
COMBINE_ALL = ("plus", "times", "min", "max", "or", "and")


@dataclass(frozen=True)
class Vector:
    """A value for each vertex or, with a `width`, a row of them."""

    name: str
    dtype: str
    width: int | None = None
    source: Source | None = None  # its values, which are loaded with the partitions

    @property
    def row_bytes(self) -> int:
        return (self.width or 1) * np.dtype(self.dtype).itemsize

    def buffer(self, vertices: int) -> Buffer:
        shape = (vertices,) if self.width is None else (vertices, self.width)
        return Buffer(self.name, shape, self.dtype)


@dataclass(frozen=True)
class Workload:
    stage: str
    vertices: int
    edges: Adjacency
    vectors: tuple[Vector, ...]
    arrays: tuple[Buffer, ...] = ()  # small, and always on the device
    temporaries: int = 0  # bytes for each vertex of a piece, for array expressions
    loose_on_device: int = 0
    loose: int = 0
    once: bool = False  # a single pass gains nothing from tiers, unless the whole graph can stay
    sparse: bool = False  # few partitions are read, so none is worth keeping
    whole: bool = False  # the vectors are used at random, so they cannot be cut into a grid
    unpacks: bool = False  # a CPU that has room unpacks the sources once: see `Engine.unpacked`
    on_host_because: str = ""  # a reason to run on the CPU, even where there is a GPU
    traded: tuple[str, ...] = ()  # the vectors that workers exchange; with none, one worker runs it
    # The least and the most bytes for edges of the algorithm's own making. It has them in the array
    # "room", as far as the device allows, and the rest in the workspace's pinned memory.
    room: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class GimvStep:
    """`sums[target] = combine_all(combine2(weight, values[source]) for each edge)`.

    Rows of values can take only `value` or `times` with `plus`, or `value` with `max`.
    """

    combine2: str
    combine_all: str
    dtype: str
    weights: str | None = None  # their dtype; with none, each is 1

    @property
    def identity(self) -> Any:
        """What `combine_all` makes of no edges."""
        if self.combine_all not in ("min", "max"):
            return {"times": 1, "and": -1}.get(self.combine_all, 0)
        if np.dtype(self.dtype).kind == "f":
            return np.inf if self.combine_all == "min" else -np.inf
        limits = np.iinfo(self.dtype)
        return limits.max if self.combine_all == "min" else limits.min

    @property
    def ufunc(self) -> np.ufunc:
        """`combine_all` for two arrays, on either device."""
        ufuncs = np.add, np.multiply, np.minimum, np.maximum, np.bitwise_or, np.bitwise_and
        return ufuncs[COMBINE_ALL.index(self.combine_all)]
