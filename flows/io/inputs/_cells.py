"""AnnData objects, and sparse matrices whose numbers are wanted. Both stay sparse in scratch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import Appender, CsrArray, Transposed, spans
from ....chunked.errors import listing
from ....chunked.formats.groups import arrow_column, unique_names
from ....chunked.stores import Observations
from ...core import SavedInput
from ._save_options import SaveOptions, is_from

_NAME = "the sparse matrix"


def save_anndata(
    cells: Any, saving: SaveOptions, save: Callable[[Any, SaveOptions], SavedInput]
) -> SavedInput:
    """`save` takes a matrix that is not compressed."""
    name, layer = "the AnnData", saving.text.layer or "X"
    saving.text.refuse_array_options(name, layer=True)
    layers = [each for each in getattr(cells, "layers", ()) if each is not None]
    holders = {"X": cells, "raw": getattr(cells, "raw", None)}
    holder = cells if layer in layers else holders.get(layer)
    values = cells.layers[layer] if layer in layers else getattr(holder, "X", None)
    if holder is None or values is None:
        known = [*layers, *(key for key, each in holders.items() if each is not None)]
        raise InputError(f"{name} has no layer {layer!r}. Pick one with layer=: {listing(known)}.")

    if hasattr(values, "tocsr") and not is_compressed(values):
        values = values.tocsr()
    plain = replace(saving, text=replace(saving.text, layer=None))
    saved = save_compressed(values, plain) if is_compressed(values) else save(values, plain)
    if not isinstance(saved.data, Matrix):
        raise InputError(f"the layer {layer!r} of {name} is not a matrix of numbers.")
    matrix = replace(saved.data, names=unique_names(holder.var_names))
    if hasattr(cells, "obs"):
        matrix = replace(matrix, _observations=_observations(cells))
    return saved._replace(name=name, data=matrix)


def _observations(cells: Any) -> Observations:
    columns = {str(name): name for name in cells.obs.columns}
    index = str(cells.obs_names.name or "_index")

    def read(name: str) -> Any:
        values = cells.obs[columns[name]] if name in columns else cells.obs_names
        return arrow_column(name, values.to_series() if hasattr(values, "dims") else values)

    return Observations(tuple(dict.fromkeys([index, *columns])), index, read)


def is_compressed(matrix: Any) -> bool:
    """Whether it is CSR or CSC: SciPy's or CuPy's, AnnData's on disk, or Dask's blocks of them."""
    matrix = matrix._meta if is_from(matrix, "dask.array", "Array") else matrix
    return getattr(matrix, "format", None) in ("csr", "csc") and len(matrix.shape) == 2


def save_compressed(matrix: Any, saving: SaveOptions) -> SavedInput:
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{_NAME} is {matrix.dtype} in {matrix.shape}. Make it real and 2-D.")
    lazy = is_from(matrix, "dask.array", "Array")
    by_columns = not lazy and matrix.format == "csc"
    kinds = {"indptr": np.dtype("int64"), "indices": np.dtype("int32"), "data": matrix.dtype}
    offsets, indices, values = (
        Appender(saving.folder / name, dtype.newbyteorder("=")) for name, dtype in kinds.items()
    )
    offsets.append(np.zeros(1, "int64"))
    for band in _blocks(matrix, saving) if lazy else [matrix]:
        # AnnData's matrix on the disk has its three arrays in a group.
        arrays = band.group if hasattr(band, "group") else {n: getattr(band, n) for n in kinds}
        start, count = indices.rows, int(arrays["indptr"][-1])
        for piece in _pieces(arrays["indptr"], 1, arrays["indptr"].shape[0], saving):
            offsets.append(piece.astype("int64") + start)
        for name, appender in (("indices", indices), ("data", values)):
            for piece in _pieces(arrays[name], 0, count, saving):
                appender.append(piece)

    rows, columns = matrix.shape[::-1] if by_columns else matrix.shape
    array = CsrArray.checked(
        _NAME, (rows, columns), *(a.close() for a in (offsets, indices, values))
    )
    return SavedInput(_NAME, Matrix(Transposed(array) if by_columns else array))


def _pieces(array: Any, start: int, stop: int, saving: SaveOptions) -> Iterator[np.ndarray]:
    for first, last in spans(start, stop, saving.piece_bytes // 16):
        piece = array[first:last]
        yield piece.get() if hasattr(piece, "__cuda_array_interface__") else np.asarray(piece)


def _blocks(array: Any, saving: SaveOptions) -> Iterable[Any]:
    """Each row of a Dask array's blocks in turn, as CSR."""
    stack = import_module("scipy.sparse").hstack
    for row in array.to_delayed():
        blocks: Any = saving.client().compute(list(row), sync=True)
        yield stack([each.get() if _on_card(each) else each for each in blocks], format="csr")


def _on_card(block: Any) -> bool:
    return type(block).__module__.startswith("cupyx")
