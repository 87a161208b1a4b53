"""`solve`, and the Cholesky factors by tiles that it and `classify` rest on.

It uses `dense`, `projection`, `job` and all below them.
"""

from ._driver import Definite, Factor, admit_factoring, admit_solving, factor, solve_rows
from ._flow import solve
from ._substitution import forward, tile_loads

__all__ = [
    "Definite",
    "Factor",
    "admit_factoring",
    "admit_solving",
    "factor",
    "forward",
    "solve",
    "solve_rows",
    "tile_loads",
]
