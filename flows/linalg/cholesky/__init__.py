"""`solve`, and the Cholesky factors by tiles that it and `classify` rest on.

It uses `dense`, `projection`, `job` and all below them.
"""

from ._driver import Definite, Factor, factor, solve_rows
from ._flow import solve
from ._plan import plan_factoring, plan_solving
from ._substitution import forward, tile_loads

__all__ = [
    "Definite",
    "Factor",
    "factor",
    "forward",
    "plan_factoring",
    "plan_solving",
    "solve",
    "solve_rows",
    "tile_loads",
]
