"""Graph algorithms, a file or a folder for each.

It uses `build`, `engine`, the `OpenGraph` and its `GraphJob`.
"""

from ._components import components
from ._degrees import degrees
from ._diameter import diameter
from ._gimv import gimv
from ._pagerank import pagerank
from ._paths import bfs, sssp

__all__ = ["bfs", "components", "degrees", "diameter", "gimv", "pagerank", "sssp"]
