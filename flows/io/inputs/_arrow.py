"""Tables that speak Arrow, saved as parts: Parquet, or Arrow IPC for types that Parquet lacks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....chunked import InputError
from ....chunked.arrays import spans
from ....chunked.columns import leaves_of, no_rows, value_type, with_range_from
from ....chunked.errors import first_line
from ....chunked.formats import Stream, open_dataset, parts_of
from ....chunked.formats.parquet import ParquetFormat, spelled
from ....chunked.fs import replacing
from ...core import SavedInput
from ._save_options import SaveOptions, names_of

NAME = "the table"


def save_arrow(data: Any, saving: SaveOptions) -> SavedInput:
    """Anything with Arrow's C stream or array interface, such as a Polars frame."""
    with converting("a column"):
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except (pa.ArrowInvalid, TypeError):  # one column, and not a table
            whole = data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)]
            column = {getattr(data, "name", None) or "0": pa.chunked_array(whole)}
            reader = pa.table(column).to_reader()
        names_of(reader.schema.names, NAME, "columns")
        save_part(saving.folder, 0, no_rows(reader.schema), saving.piece_bytes)
        rows = 0
        for number, table in enumerate(_regrouped(reader, saving.piece_bytes)):
            save_part(saving.folder, number, with_range_from(table, rows), saving.piece_bytes)
            rows += len(table)
    return SavedInput(NAME, open_dataset(saving.folder))


def save_polars_query(query: Any, saving: SaveOptions) -> SavedInput:
    query.sink_parquet(saving.folder / "0.parquet", row_group_size=1 << 16)
    return SavedInput(NAME, open_dataset(saving.folder))


def save_part(folder: Path, number: int, table: pa.Table, batch_bytes: int) -> None:
    """A file for each piece, so that no footer grows with the rows."""
    if not table.num_columns:
        raise InputError(f"{NAME} has no columns.")
    with converting("a column"):
        suffix, content = _encoded(table, batch_bytes)
    with replacing(folder / f"{number}.{suffix}") as draft:
        draft.write_bytes(content)


def unify_formats(folder: Path, batch_bytes: int) -> None:
    """If only some of the parts needed Arrow IPC, save the others so too.

    Dask's partitions may differ in their types, as where a column is all None in one.
    """
    paths = parts_of(folder)
    if not any(path.suffix == ".arrows" for path in paths):
        return
    for path in (each for each in paths if each.suffix == ".parquet"):
        part = open_dataset(path)
        assert isinstance(part, Stream)
        with (
            replacing(path.with_suffix(".arrows")) as draft,
            draft.open("wb") as file,
            pa.ipc.new_stream(file, part.schema) as writer,
        ):
            for batch in part.batches(batch_bytes):
                writer.write_batch(batch)
        path.unlink()


def _encoded(table: pa.Table, batch_bytes: int) -> tuple[str, pa.Buffer]:
    """A suffix, and a file that gives the table back with the types that it has."""
    leaves = (value_type(leaf) for kind in table.schema.types for leaf in leaves_of(kind))
    if not any(map(_parquet_changes, leaves)):
        schema = pa.schema(map(spelled, table.schema), table.schema.metadata)
        with suppress(pa.ArrowNotImplementedError):  # a union, an interval or runs, at any depth
            return "parquet", ParquetFormat(schema).file_of(table)
    # Unlike an IPC file, a stream lets each batch have dictionaries of its own.
    # Its reader holds a whole batch, and a Dask partition may be far larger than the budget.
    rows = max(1, batch_bytes * len(table) // (table.nbytes + 1))
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, rows)
    return "arrows", sink.getvalue()


def _parquet_changes(kind: pa.DataType) -> bool:
    """It counts no time in seconds, and no date in milliseconds."""
    is_time = pa.types.is_timestamp(kind) or pa.types.is_time(kind)
    return pa.types.is_date64(kind) or (is_time and kind.unit == "s")


@contextmanager
def converting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"{NAME}: {what} is not all of one type that can be stored ({first_line(error)})."
        ) from None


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
