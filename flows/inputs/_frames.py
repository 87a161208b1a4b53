"""Data frames of any library, saved as Parquet parts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from ...chunked import InputError, Matrix
from ...chunked._errors import first_line
from ...chunked._npy import NpyArray, write_npy
from ...chunked._open import open_dataset
from ...chunked._parquet import write_parquet
from ...chunked._sources import spans
from ._saving import Saved, Saving, is_from, names_of

_NAME = "the table"


def save_frame(frame: Any, saving: Saving) -> Saved:
    """pandas' or cuDF's. Its index goes with it as row labels, unless that only counts them."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names, on_gpu = names_of(frame.columns, _NAME, "columns"), is_from(frame, "cudf", "DataFrame")
    frame = frame.copy(deep=False)
    frame.columns = list(map(str, names))
    row_bytes = max(8 * len(names), int(frame.head(64).memory_usage(deep=True).sum()) // 64, 1)
    step = max(1, saving.piece_bytes // row_bytes)
    pieces = (frame.iloc[start:stop] for start, stop in spans(0, len(frame), step))
    dtypes, index = set(frame.dtypes), frame.index
    if saving.as_matrix and dtypes in ({np.dtype("float32")}, {np.dtype("float64")}):
        path, dtype = saving.folder / "array.npy", dtypes.pop()  # far quicker, if it is wide
        bands = ((each.to_pandas() if on_gpu else each).to_numpy(dtype) for each in pieces)
        write_npy(path, frame.shape, dtype, bands)
        labels = index.to_pandas() if on_gpu else index
        return Saved(_NAME, Matrix(NpyArray.open(path), names), labels)

    counting = (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)
    labelled = not counting or index.name is not None
    with _converting():
        if on_gpu:
            schema = frame.head(0).to_arrow(preserve_index=labelled).schema
            tables = (each.to_arrow(preserve_index=labelled) for each in pieces)
        else:
            schema = _schema_of(frame, labelled)
            tables = (pa.Table.from_pandas(each, schema, labelled, nthreads=1) for each in pieces)
        return _save_parts(schema, tables, saving)


def save_arrow(data: Any, saving: Saving) -> Saved:
    """Anything with Arrow's C stream or array interface, such as a Polars frame."""
    with _converting():
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except (pa.ArrowInvalid, TypeError):  # one column, and not a table
            column = pa.chunked_array(
                data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)]
            )
            reader = pa.table({getattr(data, "name", None) or "0": column}).to_reader()
        names_of(reader.schema.names, _NAME, "columns")
        return _save_parts(reader.schema, _regrouped(reader, saving.piece_bytes), saving)


def save_polars_query(query: Any, saving: Saving) -> Saved:
    query.sink_parquet(saving.folder / "part.parquet", row_group_size=1 << 16)
    return Saved(_NAME, open_dataset(saving.folder))


def save_dask_frame(frame: Any, saving: Saving) -> Saved:
    """Dask's or dask-cuDF's. Each partition is computed once, and saved by its worker."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names = list(map(str, names_of(frame.columns, _NAME, "columns")))
    frame = frame.rename(columns=dict(zip(frame.columns, names, strict=True)))
    writing = frame.to_parquet(
        str(saving.folder), write_index=frame.index.name is not None, compute=False
    )
    saving.client().compute(writing, sync=True)
    return Saved(_NAME, open_dataset(saving.folder))


def _schema_of(frame: Any, labelled: bool) -> pa.Schema:
    try:
        return pa.Schema.from_pandas(frame, preserve_index=labelled)
    except (pa.ArrowException, OverflowError):
        for name in frame.columns:  # to say which
            with _converting(f"column {name!r}"):
                pa.array(frame[name], from_pandas=True)
        raise


def _regrouped(batches: Iterable[pa.RecordBatch], nbytes: int) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        for start, stop in spans(0, len(batch), max(1, nbytes * len(batch) // (batch.nbytes + 1))):
            held.append(batch[start:stop])
            if (size := size + batch.nbytes * (stop - start) // len(batch)) >= nbytes // 2:
                yield pa.Table.from_batches(held)
                held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _save_parts(schema: pa.Schema, tables: Iterable[pa.Table], saving: Saving) -> Saved:
    if not len(schema):
        raise InputError(f"{_NAME} has no columns.")
    schema = pa.schema(map(_storable, schema), schema.metadata)
    write_parquet(saving.folder / "0.parquet", schema, [])
    for number, table in enumerate(tables):
        batches = table.cast(schema).combine_chunks().to_batches()
        write_parquet(saving.folder / f"{number}.parquet", schema, batches)
    return Saved(_NAME, open_dataset(saving.folder))


def _storable(field: pa.Field) -> pa.Field:
    """Polars' text is views, which Parquet cannot slice."""
    kind = field.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return field.with_type(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    return field.with_type(pa.large_string()) if kind == pa.string_view() else field


@contextmanager
def _converting(what: str = "a column") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"{_NAME}: {what} is not all of one type that can be stored ({first_line(error)})."
        ) from None
