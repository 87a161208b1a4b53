"""What is computed. Each flow takes a store, a raw file or an array, and returns a result.

Names load on first use, so that `outcore --help` imports no heavy library.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..chunked import OutcoreError
    from ._demo import demo
    from ._export import export, import_matrix
    from ._graph_result import GraphResult
    from ._info import info
    from ._matrix_result import MatrixResult
    from ._options import Options
    from ._planning import plan
    from ._report import Report
    from ._result import Result
    from ._results import open
    from ._table_results import ColorResult, TableResult, VertexResult
    from ._verify import verify
    from .batch._record import BatchReport
    from .batch._running import run
    from .batch._serving import serve
    from .covariance._flow import cov
    from .graphs._components import components
    from .graphs._degrees import degrees
    from .graphs._diameter import diameter
    from .graphs._gimv import gimv
    from .graphs._import import import_graph
    from .graphs._layouts import Csr, EdgeBlock, Padded
    from .graphs._options import GraphOptions
    from .graphs._pagerank import pagerank
    from .graphs._paths import bfs, sssp
    from .graphs.coloring._conflicts import check_coloring
    from .graphs.coloring._flow import color, independent_set
    from .graphs.updating._flow import compact, update
    from .sorting._flow import sort
    from .sorting._permutations import invert, take

_HOMES = {
    "BatchReport": ".batch._record",
    "ColorResult": "._table_results",
    "Csr": ".graphs._layouts",
    "EdgeBlock": ".graphs._layouts",
    "GraphOptions": ".graphs._options",
    "GraphResult": "._graph_result",
    "MatrixResult": "._matrix_result",
    "Options": "._options",
    "OutcoreError": "..chunked",
    "Padded": ".graphs._layouts",
    "Report": "._report",
    "Result": "._result",
    "TableResult": "._table_results",
    "VertexResult": "._table_results",
    "bfs": ".graphs._paths",
    "check_coloring": ".graphs.coloring._conflicts",
    "color": ".graphs.coloring._flow",
    "compact": ".graphs.updating._flow",
    "components": ".graphs._components",
    "cov": ".covariance._flow",
    "degrees": ".graphs._degrees",
    "demo": "._demo",
    "diameter": ".graphs._diameter",
    "export": "._export",
    "gimv": ".graphs._gimv",
    "import_graph": ".graphs._import",
    "import_matrix": "._export",
    "independent_set": ".graphs.coloring._flow",
    "info": "._info",
    "invert": ".sorting._permutations",
    "open": "._results",
    "pagerank": ".graphs._pagerank",
    "plan": "._planning",
    "run": ".batch._running",
    "serve": ".batch._serving",
    "sort": ".sorting._flow",
    "sssp": ".graphs._paths",
    "take": ".sorting._permutations",
    "update": ".graphs.updating._flow",
    "verify": "._verify",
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
