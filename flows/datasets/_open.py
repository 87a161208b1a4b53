"""Which kind of result an output is."""

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked.errors import naming_disk_errors
from ...chunked.formats import Entries, open_dataset
from ...chunked.formats.text import JsonLines, TextFile
from ...chunked.fs import as_path
from ..graphs import GraphResult
from ..results import ColorResult, MatrixResult, PcaResult, TableResult, VertexResult, result_at
from ..spec import PathLike


def kind_of(data: Matrix | Table | Graph) -> type[MatrixResult | TableResult]:
    if isinstance(data, Table):
        if data.facts.get("flow") == "color":
            return ColorResult
        return VertexResult if "vertices" in data.facts and len(data.schema) > 1 else TableResult
    if isinstance(data, Matrix):
        return PcaResult if data.facts.get("flow") == "pca" else MatrixResult
    return GraphResult


@naming_disk_errors()
def open(path: PathLike) -> MatrixResult | TableResult:
    """Reopen a saved result, without loading it.

    Parameters
    ----------
    path : path
        A result that was saved as Zarr; or any Zarr array, or `.npy`, Parquet or Arrow file.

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
    if isinstance(data, TextFile | JsonLines | Entries):
        raise InputError(f"{path} is not a result that keeps its types. Export it to .zarr first.")
    kind = kind_of(data) if isinstance(data, Matrix | Table | Graph) else TableResult
    if kind is TableResult and data.schema.names[0] == "vertex" and len(data.schema) > 1:
        colors = data.schema.names[1:] == ["color"] and data.schema.types[1] == "int64"
        kind = ColorResult if colors else VertexResult
    return result_at(kind, path, data, None)(None)
