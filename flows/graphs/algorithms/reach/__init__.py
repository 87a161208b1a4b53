"""What vertices reach along the edges: strong components, and the kernel of a subgraph's hops.

It uses `engine`.
"""

from ._kernels import reach_kernels
from ._strong import solve_strong, strong_workload

__all__ = ["reach_kernels", "solve_strong", "strong_workload"]
