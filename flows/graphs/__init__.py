"""Flows on graphs. Here are `import_graph`, `GraphResult`, and the operations' `OpenGraph`.

It uses `sorting`, `job` and all below them. Its folders, lowest first, are `engine`, `build`,
`deltas`, `rows`, `algorithms`, and then `subgraphs` and `update`.
"""

from ._graph_result import GraphResult
from ._import import import_graph
from ._layouts import Csr, EdgeBlock, Padded

__all__ = ["Csr", "EdgeBlock", "GraphResult", "Padded", "import_graph"]
