"""The results that flows return. That of a graph is in `graphs`.

It uses `core` and `spec`. Only `save` and `plot` reach higher, and only when they are called.
"""

from ._matrix_result import MatrixResult
from ._pca_result import PcaResult
from ._result import Result, result_at
from ._table_results import ColorResult, TableResult, VertexResult, WrittenTable, order_of, tally

__all__ = [
    "ColorResult",
    "MatrixResult",
    "PcaResult",
    "Result",
    "TableResult",
    "VertexResult",
    "WrittenTable",
    "order_of",
    "result_at",
    "tally",
]
