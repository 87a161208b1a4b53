"""What is computed. Each flow takes a store, a raw file or an array, and returns a result.

Names load on first use, so that `outcore --help` imports no heavy library.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..chunked import OutcoreError
    from .batch import BatchReport, run, serve
    from .core import Report
    from .datasets import export, import_matrix, info, open, verify
    from .graphs import Csr, EdgeBlock, GraphResult, Padded, import_graph
    from .graphs.algorithms import bfs, components, degrees, diameter, gimv, pagerank, sssp
    from .graphs.algorithms.centrality import centrality
    from .graphs.algorithms.cohesion import cores, triangles
    from .graphs.algorithms.coloring import check_coloring, color, independent_set
    from .graphs.algorithms.communities import communities
    from .graphs.subgraphs import subgraph
    from .graphs.update import compact, update
    from .job import plan
    from .linalg import classify, cov, pca, solve, transform
    from .results import ColorResult, MatrixResult, PcaResult, Result, TableResult, VertexResult
    from .showcase import demo
    from .sorting import invert, sort, take
    from .spec import GraphOptions, Options, VertexOptions

_HOMES = {
    "BatchReport": ".batch",
    "ColorResult": ".results",
    "Csr": ".graphs",
    "EdgeBlock": ".graphs",
    "GraphOptions": ".spec",
    "VertexOptions": ".spec",
    "GraphResult": ".graphs",
    "MatrixResult": ".results",
    "Options": ".spec",
    "OutcoreError": "..chunked",
    "Padded": ".graphs",
    "PcaResult": ".results",
    "Report": ".core",
    "Result": ".results",
    "TableResult": ".results",
    "VertexResult": ".results",
    "bfs": ".graphs.algorithms",
    "centrality": ".graphs.algorithms.centrality",
    "check_coloring": ".graphs.algorithms.coloring",
    "classify": ".linalg",
    "color": ".graphs.algorithms.coloring",
    "communities": ".graphs.algorithms.communities",
    "compact": ".graphs.update",
    "components": ".graphs.algorithms",
    "cores": ".graphs.algorithms.cohesion",
    "cov": ".linalg",
    "degrees": ".graphs.algorithms",
    "demo": ".showcase",
    "diameter": ".graphs.algorithms",
    "export": ".datasets",
    "gimv": ".graphs.algorithms",
    "import_graph": ".graphs",
    "import_matrix": ".datasets",
    "independent_set": ".graphs.algorithms.coloring",
    "info": ".datasets",
    "invert": ".sorting",
    "open": ".datasets",
    "pagerank": ".graphs.algorithms",
    "pca": ".linalg",
    "plan": ".job",
    "run": ".batch",
    "serve": ".batch",
    "solve": ".linalg",
    "sort": ".sorting",
    "sssp": ".graphs.algorithms",
    "subgraph": ".graphs.subgraphs",
    "take": ".sorting",
    "transform": ".linalg",
    "triangles": ".graphs.algorithms.cohesion",
    "update": ".graphs.update",
    "verify": ".datasets",
}

__all__ = [
    "BatchReport",
    "ColorResult",
    "Csr",
    "EdgeBlock",
    "GraphOptions",
    "GraphResult",
    "MatrixResult",
    "Options",
    "OutcoreError",
    "Padded",
    "PcaResult",
    "Report",
    "Result",
    "TableResult",
    "VertexOptions",
    "VertexResult",
    "bfs",
    "centrality",
    "check_coloring",
    "classify",
    "color",
    "communities",
    "compact",
    "components",
    "cores",
    "cov",
    "degrees",
    "demo",
    "diameter",
    "export",
    "gimv",
    "import_graph",
    "import_matrix",
    "independent_set",
    "info",
    "invert",
    "open",
    "pagerank",
    "pca",
    "plan",
    "run",
    "serve",
    "solve",
    "sort",
    "sssp",
    "subgraph",
    "take",
    "transform",
    "triangles",
    "update",
    "verify",
]

if "distributed" in sys.modules:  # a `Client` may be made before any flow, and need a cluster's key
    import_module("..clusters", __name__)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
