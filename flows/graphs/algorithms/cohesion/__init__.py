"""How tightly each vertex is knit in: its triangles, and its core number.

It uses `rows` and `engine`.
"""

from ._cores import cores
from ._triangles import triangles

__all__ = ["cores", "triangles"]
