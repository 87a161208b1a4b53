"""Data frames of pandas, cuDF and Dask, saved as the parts of a table."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from ....chunked import Matrix
from ....chunked.arrays import NpyArray, spans, write_npy
from ....chunked.columns import note_of, with_notes
from ....chunked.formats import open_dataset
from ....chunked.fs import replacing
from ...core import SavedInput
from ._arrow import NAME, converting, save_part, unify_formats
from ._save_options import SaveOptions, is_from, names_of

_PARSED_DTYPE = re.compile(
    r"\w+(\[pyarrow\])?|(datetime|timedelta)64\[.*|(date|time|duration)\w*\[.*\]\[pyarrow\]"
)


def save_frame(frame: Any, saving: SaveOptions) -> SavedInput:
    """pandas' or cuDF's. Its index goes with it as row labels, unless that only counts them."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names, index = names_of(frame.columns, NAME, "columns"), frame.index
    row_bytes = max(8 * len(names), int(frame.head(64).memory_usage(deep=True).sum()) // 64, 1)
    places = [slice(*span) for span in spans(0, len(frame), 1 + saving.piece_bytes // row_bytes)]
    dtypes = set(map(str, frame.dtypes))
    if saving.as_matrix and dtypes in ({"float32"}, {"float64"}) and len(names) > 64:
        path, dtype = saving.folder / "array.npy", np.dtype(dtypes.pop())  # far quicker
        bands = (_on_host(frame.iloc[place]).to_numpy(dtype) for place in places)
        with replacing(path) as draft:
            write_npy(draft, frame.shape, dtype, bands)
        return SavedInput(NAME, Matrix(NpyArray.open(path), names), _on_host(index))

    counting = (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)
    labelled = not counting or index.name is not None
    # Objects have a type only when they are all seen together.
    kinds = {n: _kind(frame.iloc[:, n], names[n]) for n, d in enumerate(frame.dtypes) if d == "O"}
    for number, place in enumerate(places or [slice(0)]):
        _save_piece(frame.iloc[place], saving.folder, number, labelled, kinds, saving.piece_bytes)
    return _saved(saving.folder, names)


def save_dask_frame(frame: Any, saving: SaveOptions) -> SavedInput:
    """Dask's or dask-cuDF's. Each partition is computed once, and saved by its worker."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names, index = names_of(frame.columns, NAME, "columns"), frame.index
    labelled = index.name is not None or getattr(index.dtype, "kind", "O") not in "iu"
    tasks = [
        delayed(_save_piece)(part, saving.folder, number, labelled, {}, saving.piece_bytes)
        for number, part in enumerate(frame.to_delayed())
    ]
    saving.client().compute(tasks, sync=True)
    unify_formats(saving.folder, saving.piece_bytes)
    return _saved(saving.folder, names)


def _saved(folder: Path, names: tuple[Any, ...]) -> SavedInput:
    files = open_dataset(folder)
    return SavedInput(NAME, files, integer_names=all(isinstance(name, int) for name in names))


def _save_piece(
    piece: Any, folder: Path, number: int, labelled: bool, kinds: dict[int, Any], batch_bytes: int
) -> None:
    """With the notes from which pandas restores its dtypes and, if it is `labelled`, its index."""
    names, columns, labels = list(map(str, piece.columns)), [], {}
    for place, name in enumerate(names):
        with converting(f"column {name!r}"):
            columns.append(_as_arrow(piece.iloc[:, place], kinds.get(place)))
    origins: list[tuple[str | None, Any]] = list(zip(names, piece.dtypes, strict=True))
    index = _on_host(piece.index) if labelled else None
    for level, name in enumerate(index.names if index is not None else ()):
        values = index.get_level_values(level)  # pyright: ignore[reportOptionalMemberAccess]
        name = f"__index_level_{level}__" if name is None else str(name)
        if name not in names:
            mixed = values.inferred_type.startswith(("mixed", "interval"))
            with converting("its index"):
                labels[name] = _as_arrow((values.map(str) if mixed else values).to_series(), None)
            origins.append((None if values.name is None else name, values.dtype))
    table = pa.table([*columns, *labels.values()], [*names, *labels])
    entries = [
        note_of(field, name, _dtype_name(dtype))
        for field, (name, dtype) in zip(table.schema, origins, strict=True)
    ]
    notes = {"index_columns": list(labels), "column_indexes": [], "columns": entries}
    noted = table.replace_schema_metadata(with_notes(table.schema, notes).metadata)
    save_part(folder, number, noted, batch_bytes)


def _dtype_name(dtype: Any) -> str:
    """One that pandas can parse. Any dtype that is changed on the way to Arrow is `object`."""
    name = str(dtype)
    return name if _PARSED_DTYPE.fullmatch(name) else "object"


def _kind(column: Any, name: object) -> pa.DataType | None:
    with converting(f"column {name!r}"):
        return (
            None if is_from(column, "cudf", "Series") else pa.array(column, from_pandas=True).type
        )


def _as_arrow(column: Any, kind: pa.DataType | None) -> Any:
    if is_from(column, "cudf", "Series"):
        unsaid = getattr(column.dtype, "ordered", False) is None  # as `astype("category")` has it
        return (column.cat.as_unordered() if unsaid else column).to_arrow()
    pandas = import_module("pandas")
    if isinstance(column.dtype, pandas.SparseDtype):
        column = column.sparse.to_dense()
    if (
        isinstance(column.dtype, pandas.CategoricalDtype)
        and column.cat.categories.dtype.kind == "O"
    ):
        column = column.cat.rename_categories(str)  # such as the intervals of pandas.cut
    return pa.array(column, kind, from_pandas=True)


def _on_host(values: Any) -> Any:
    return values.to_pandas() if hasattr(type(values), "to_pandas") else values
