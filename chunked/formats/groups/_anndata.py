"""AnnData, as `.h5ad` or Zarr: a matrix that is read in place, with its genes and its `obs`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ...arrays import CsrArray, Source, Transposed
from ...errors import InputError, listing
from ...stores import Matrix, Observations, text_of
from ._nodes import Description, Node, optional_library

_SPARSE = {"csr_matrix": "csr", "csc_matrix": "csc", "csr": "csr", "csc": "csc"}


def is_anndata(node: Node, described: Description) -> bool:
    """Before version 0.8, a file did not say so."""
    if described.text("encoding-type") == "anndata":
        return True
    return described.shape is None and all((node / name).exists() for name in ("X", "obs", "var"))


def sparse_format(described: Description) -> str | None:
    return _SPARSE.get(described.text("encoding-type") or described.text("h5sparse_format"))


def open_sparse(node: Node, described: Description) -> Source:
    """A group of `data`, `indices` and `indptr`. CSC is the transpose of CSR."""
    shape = described.attributes.get("shape", described.attributes.get("h5sparse_shape", ()))
    if len(shape) != 2:
        raise InputError(f"{node} does not give a shape of two sides. Save it again.")
    rows, columns = map(int, shape)
    arrays = [(node / name).source() for name in ("indptr", "indices", "data")]
    if sparse_format(described) == "csr":
        return CsrArray.checked(str(node), (rows, columns), *arrays)
    return Transposed(CsrArray.checked(str(node), (columns, rows), *arrays))


def layer_member(root: Node, layer: str | None) -> str:
    """Where the matrix that `--layer` names is."""
    layers = (root / "layers").members() if (root / "layers").exists() else []
    members = {name: f"layers/{name}" for name in layers}
    for name, member in (("X", "X"), ("raw", "raw/X")):
        if name not in members and (root / member).exists():
            members[name] = member
    if (layer or "X") not in members:
        raise InputError(
            f"{root} has no layer {layer or 'X'!r}. Pick one with --layer: "
            f"{listing(sorted(members)) or 'it has none'}."
        )
    return members[layer or "X"]


def open_anndata(root: Node, member: str) -> Matrix:
    """X, a layer, raw/X, or an array of obsm or obsp, which has no genes."""
    node = root / member
    described = node.describe()
    if sparse_format(described):
        source = open_sparse(node, described)
    elif described.shape is not None and len(described.shape) == 2:
        source = node.source()
    else:
        raise InputError(f"{node} is not a matrix. Name X, a layer, or an array in obsm.")
    matrix = Matrix(source, _observations=_annotations(root / "obs", source.shape[0]))
    if member.startswith(("obsm/", "obsp/")):
        return matrix
    genes = _annotations(root / ("raw/var" if member == "raw/X" else "var"), source.shape[1])
    return replace(matrix, names=unique_names(genes.read(genes.names[0]).to_pylist()))


def unique_names(labels: Iterable[Any]) -> tuple[str, ...]:
    """A gene symbol that comes again gets -1, -2 and so on, as from `var_names_make_unique`."""
    names = list(map(text_of, labels))
    if len(set(names)) == len(names):
        return tuple(names)
    import pandas

    make_unique = optional_library("anndata.utils", "a repeated gene name").make_index_unique
    return tuple(make_unique(pandas.Index(names)))


def arrow_column(name: str, values: Any) -> pa.Array:
    """A column of one of AnnData's frames."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):
        raise InputError(f"the column {name!r} has values of several types. Give it one.") from None
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _annotations(frame: Node, rows: int) -> Observations:
    """The columns of `obs` or `var`, the first of which is its index."""
    described = frame.describe()
    if described.shape is not None or "_index" not in described.attributes:
        raise InputError(f"{frame.root} is from anndata 0.6 or earlier. Read and save it again.")
    index = described.text("_index")
    others = map(text_of, described.attributes.get("column-order", ()))
    names = tuple(dict.fromkeys([index, *others]))
    return Observations(names, index, partial(_read_column, frame, described, rows))


def _read_column(frame: Node, described: Description, rows: int, name: str) -> pa.Array:
    with frame.opened() as group:
        if hasattr(array := group[name], "shape") and name == described.text("_index"):
            values = list(map(text_of, array[...].tolist()))  # spares importing anndata
        elif described.text("encoding-version") == "0.1.0":  # categories lie apart from their codes
            values = optional_library("anndata.io", frame).read_elem(group).reset_index()[name]
        else:
            values = optional_library("anndata.io", frame).read_elem(array)
    if len(values) != rows:
        raise InputError(f"{frame} has {len(values):,} rows, and its matrix needs {rows:,}.")
    return arrow_column(name, values)
