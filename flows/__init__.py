"""What is computed. Each flow takes a store, a raw file or an array, and returns a result.

Names load on first use, so that `outcore --help` imports no heavy library.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..chunked import OutcoreError
    from .batch._record import BatchReport
    from .batch._running import run
    from .batch._serving import serve
    from .core._report import Report
    from .datasets._export import export, import_matrix
    from .datasets._info import info
    from .datasets._verify import verify
    from .graphs._import import import_graph
    from .graphs._layouts import Csr, EdgeBlock, Padded
    from .graphs.algorithms._components import components
    from .graphs.algorithms._degrees import degrees
    from .graphs.algorithms._diameter import diameter
    from .graphs.algorithms._gimv import gimv
    from .graphs.algorithms._pagerank import pagerank
    from .graphs.algorithms._paths import bfs, sssp
    from .graphs.algorithms.coloring._conflicts import check_coloring
    from .graphs.algorithms.coloring._flow import color, independent_set
    from .graphs.update._flow import compact, update
    from .job._planning import plan
    from .linalg.covariance._flow import cov
    from .results._graph_result import GraphResult
    from .results._matrix_result import MatrixResult
    from .results._opening import open
    from .results._result import Result
    from .results._table_results import ColorResult, TableResult, VertexResult
    from .showcase._demo import demo
    from .sorting._flow import sort
    from .sorting._permutations import invert, take
    from .spec import GraphOptions, Options

_HOMES = {
    "BatchReport": ".batch._record",
    "ColorResult": ".results._table_results",
    "Csr": ".graphs._layouts",
    "EdgeBlock": ".graphs._layouts",
    "GraphOptions": ".spec",
    "GraphResult": ".results._graph_result",
    "MatrixResult": ".results._matrix_result",
    "Options": ".spec",
    "OutcoreError": "..chunked",
    "Padded": ".graphs._layouts",
    "Report": ".core._report",
    "Result": ".results._result",
    "TableResult": ".results._table_results",
    "VertexResult": ".results._table_results",
    "bfs": ".graphs.algorithms._paths",
    "check_coloring": ".graphs.algorithms.coloring._conflicts",
    "color": ".graphs.algorithms.coloring._flow",
    "compact": ".graphs.update._flow",
    "components": ".graphs.algorithms._components",
    "cov": ".linalg.covariance._flow",
    "degrees": ".graphs.algorithms._degrees",
    "demo": ".showcase._demo",
    "diameter": ".graphs.algorithms._diameter",
    "export": ".datasets._export",
    "gimv": ".graphs.algorithms._gimv",
    "import_graph": ".graphs._import",
    "import_matrix": ".datasets._export",
    "independent_set": ".graphs.algorithms.coloring._flow",
    "info": ".datasets._info",
    "invert": ".sorting._permutations",
    "open": ".results._opening",
    "pagerank": ".graphs.algorithms._pagerank",
    "plan": ".job._planning",
    "run": ".batch._running",
    "serve": ".batch._serving",
    "sort": ".sorting._flow",
    "sssp": ".graphs.algorithms._paths",
    "take": ".sorting._permutations",
    "update": ".graphs.update._flow",
    "verify": ".datasets._verify",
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
    "Report",
    "Result",
    "TableResult",
    "VertexResult",
    "bfs",
    "check_coloring",
    "color",
    "compact",
    "components",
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
    "plan",
    "run",
    "serve",
    "sort",
    "sssp",
    "take",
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
