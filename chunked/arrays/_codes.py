"""Sources whose values are stored as codes of 8 or 16 bits, which one table decodes.

Half floats, packed integers and integers with a marker for what is missing are all such codes. They
can be moved as they are stored, and looked up where they are used.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ._bfloat16 import Bfloat16
from ._conventions import Reinterpreted, Unpacked
from ._gaps import WithGaps
from ._kept_rows import KeptRows
from ._sources import Source, as_2d
from ._views import Picked, Transposed, View


@dataclass(frozen=True)
class Coding:
    codes: Source  # as they are stored, in the shape of the values
    decode: Callable[[Source], Source]  # any source of such codes, as values

    @property
    def size(self) -> int:
        """The number of codes that there can be."""
        return 1 << 8 * self.codes.dtype.itemsize

    def table(self, dtype: np.dtype) -> np.ndarray:
        """The value of each code, by its bits."""
        values = np.empty((self.size, 1), dtype)
        with np.errstate(all="ignore"):
            self.decode(_EveryCode((self.size, 1), self.codes.dtype)).read(values, 0)
        return values[:, 0]


def coding_of(source: Source) -> Coding | None:
    """None unless the source gives floats, and stores each in one or two bytes."""
    coding = _stored(source)
    return coding if source.dtype.kind == "f" and coding.codes.dtype.itemsize <= 2 else None


def _stored(source: Source) -> Coding:
    if isinstance(source, Transposed | Picked | KeptRows):
        inner = _stored(source.source)
        return Coding(replace(source, source=inner.codes), inner.decode)
    by_value = isinstance(source, WithGaps) and source.mask is None
    if isinstance(source, View) and (
        by_value or isinstance(source, Bfloat16 | Reinterpreted | Unpacked)
    ):
        inner = _stored(source.source)
        return Coding(inner.codes, lambda codes: replace(source, source=inner.decode(codes)))
    return Coding(source, lambda codes: codes)


@dataclass(frozen=True)
class _EveryCode:
    shape: tuple[int, ...]
    dtype: np.dtype
    grain = (1, 1)

    def overhead(self, nbytes: int) -> int:
        return nbytes

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        bits = np.arange(row, row + len(out)).astype(f"u{self.dtype.itemsize}")
        out[...] = as_2d(bits.view(self.dtype))
