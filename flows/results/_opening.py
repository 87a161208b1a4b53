"""Which kind of result an output is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked.errors import naming_disk_errors
from ...chunked.formats import Entries, open_dataset
from ...chunked.formats.text import CsvStyle, TextFile
from ...chunked.fs import as_path
from ..core._report import Report
from ..spec import PathLike
from ._graph_result import GraphResult
from ._matrix_result import MatrixResult
from ._result import Result
from ._table_results import ColorResult, TableResult, VertexResult

R = TypeVar("R", bound=Result)


def result_at(
    kind: type[R], path: Path, data: Any, owner: object, style: CsvStyle | None = None
) -> Callable[[Report | None], R]:
    """Describe `data` now; make the result once it has moved to `path`."""
    fields = kind._describe(data)
    facts = dict(getattr(data, "facts", {}))
    return lambda report: kind(path, facts, report, owner, style or CsvStyle(), **fields)


def kind_of(data: Matrix | Table | Graph) -> type[MatrixResult | TableResult]:
    if isinstance(data, Table):
        if data.facts.get("flow") == "color":
            return ColorResult
        return VertexResult if "vertices" in data.facts and len(data.schema) > 1 else TableResult
    return MatrixResult if isinstance(data, Matrix) else GraphResult


@naming_disk_errors()
def open(path: PathLike) -> MatrixResult | TableResult:
    """Reopen a saved result, without loading it.

    Parameters
    ----------
    path : path
        A result that was saved as Zarr; or any Zarr array, `.npy` file or Parquet file.

    Returns
    -------
    MatrixResult, TableResult or GraphResult
        A result of the kind that was saved. Its `report` is None.

    Examples
    --------
    >>> from outcore import flows
    >>> saved = flows.cov([[0.0, 4.0], [1.0, 2.0], [2.0, 0.0]], "cov.zarr")
    >>> flows.open("cov.zarr").variances
    array([1., 4.])
    """
    path = as_path(path)
    data = open_dataset(path)
    if isinstance(data, TextFile | Entries):
        raise InputError(f"{path} is not a result that keeps its types. Export it to .zarr first.")
    kind = kind_of(data) if isinstance(data, Matrix | Table | Graph) else TableResult
    if kind is TableResult and data.schema.names[0] == "vertex" and len(data.schema) > 1:
        colors = data.schema.names[1:] == ["color"] and data.schema.types[1] == "int64"
        kind = ColorResult if colors else VertexResult
    return result_at(kind, path, data, None)(None)
