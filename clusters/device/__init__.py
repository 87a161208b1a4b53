"""A worker's CPU or GPU: its back end, its cache, and the pipeline that moves data through it.

`cuda` is a door too, since importing it loads CuPy. It may use `memory` and `monitor`.
"""

from ._backend import Array, pages, view
from ._blas import single_threaded_blas
from ._cache import Cache
from ._choice import backend_for
from ._pinned import PinnedRings
from ._pipeline import Load, Pipeline, Transfer
from ._spares import Spares

__all__ = [
    "Array",
    "Cache",
    "Load",
    "PinnedRings",
    "Pipeline",
    "Spares",
    "Transfer",
    "backend_for",
    "pages",
    "single_threaded_blas",
    "view",
]
