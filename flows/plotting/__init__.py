"""What a result's `plot` draws.

It uses `job` and all below it, since the workers reduce a large matrix.
"""

from ._components import plot_components
from ._matrices import heat_map
from ._tables import plot_table

__all__ = ["heat_map", "plot_components", "plot_table"]
