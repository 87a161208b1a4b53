"""An input's columns by name, and as a matrix or a table that can be read in any order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError, Matrix, Table
from ...chunked.arrays import ChunkedArray, Joined, Picked, chunks_for
from ...chunked.columns import (
    AsFloats,
    Column,
    index_columns,
    is_number,
    is_text,
    nests_numbers,
    storage_of,
    value_type,
)
from ...chunked.errors import listing
from ...chunked.formats import (
    NULLS,
    Dataset,
    Stream,
    TableStream,
    is_numeral,
    is_sparse,
    mostly_figures,
)
from ...chunked.formats.parquet import ParquetFiles
from ...chunked.formats.text import TextFile
from ...chunked.stores import (
    MatrixWriter,
    Name,
    Stacked,
    TableWriter,
    common_dtype,
    item_type,
    join_tables,
    matrix_source,
    table_columns,
    with_values,
)
from ..core import Context, Input
from ._column_bands import is_wide, store_bands
from ._embeddings import Embeddings
from ._first_row import check_first_row
from ._ingest import store
from ._large_chunks import decompressed
from ._sparse import as_sparse

ROW_NUMBERS = re.compile(
    r"|Unnamed: [\d.]+|\.\.\.1|__index_level_\d+__|__null_dask_index__"
)  # R's and pandas'
_NUMBERS_IN_BRACKETS = re.compile(r"[\[{](?=\D*\d)(?:[-+.,\deE\s\[\]]|nan)+[\]}]")


def data_columns(data: Dataset) -> list[str]:
    labels = ()
    if isinstance(data, Stream):
        labels = data.index
    elif isinstance(data, Table):
        labels = index_columns(data.schema)
    return [n for n in column_names(data) if n not in labels and not ROW_NUMBERS.fullmatch(n)]


def column_names(data: Dataset) -> list[str]:
    if isinstance(data, Matrix):  # which may be complex, and so have no schema
        return [str(name) for name in data.names or range(data.shape[-1])]
    return data.schema.names


def columns_named(input: Input, wanted: object, option: str) -> list[str]:
    """One name, a list of them, or text with commas between them. Each must be the input's."""
    names = column_names(input.data)
    known = set(names)
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in known else wanted.split(",")
    found = [str(name) for name in (wanted if isinstance(wanted, Iterable) else [wanted])]
    folded = Counter(name.casefold() for name in names)
    spelled = {name.casefold(): name for name in names if folded[name.casefold()] == 1}
    found = [name if name in known else spelled.get(name.casefold(), name) for name in found]
    if unknown := [name for name in found if name not in known]:
        raise InputError(
            f"{option}: {input.name} has no column {unknown[0]!r}. It has {listing(names)}."
        )
    if not found or len(set(found)) < len(found):
        raise InputError(f"{option} needs one or more columns, each named once.")
    return found


def as_matrix(
    context: Context,
    input: Input,
    into: Path | None = None,
    columns: Sequence[str] | None = None,
    but: Sequence[str] = (),
    by_rows: bool = False,
) -> Matrix:
    """The input's `columns`, or else all that hold numbers `but` some, as a matrix.

    A stream is stored in scratch, or in `into` if it is read by whole rows. Compressed chunks
    that are large for the budget go to scratch too. A sparse matrix's source is a `CsrArray` or, if
    its variables are to be taken `by_rows`, the transpose of one.
    """
    data = input.data
    if isinstance(data, Graph) or (isinstance(data, Matrix) and len(data.shape) == 3):
        kind = "a graph" if isinstance(data, Graph) else "a matrix for each class"
        raise InputError(f"{input.name} is {kind}, and this needs one matrix or a table.")
    if isinstance(data, Matrix):
        return _of_matrix(context, input, data, columns, but, by_rows)
    if isinstance(data, Table) and data.path is None and data.schema.names == ["0"]:
        raise InputError(
            f"{input.name} has shape ({data.rows},), and a matrix has two dimensions. "
            "For one variable, reshape it to (-1, 1)."
        )

    if isinstance(data, TextFile):
        check_first_row(data, input.name, named=True, matrix=True)  # words alone fail below
    schema = _numeric_columns(context, input, data, columns, but)
    if any(map(item_type, schema.types)):
        stream = (TableStream.of(data) if isinstance(data, Table) else data).select(schema.names)
        lists = Embeddings(input.name, stream, input.text.na_values or ())
        stored = store(context, stream, lists.new_writer, into)
        return _stored_matrix(*stored, lists.names, lists.width, lists.dtype)
    dtype, names = common_dtype(schema), tuple(schema.names)
    unnamed = column_names(data) == [str(place) for place in range(len(data.schema))]
    if unnamed or (
        input.saved and input.saved.integer_names and set(names) <= set(data_columns(data))
    ):
        names = tuple(map(int, names))
    if isinstance(data, Table):
        by_name = {
            c.name: Column.of(c.name, AsFloats(c)) if c.offsets else c for c in table_columns(data)
        }
        return Matrix(Stacked(tuple(by_name[name] for name in schema.names), dtype), names)
    stream = (
        data.select_typed(schema.names) if isinstance(data, TextFile) else data.select(schema.names)
    )
    if isinstance(stream, ParquetFiles) and is_wide(context, stream):
        return Matrix(store_bands(context, stream, context.scratch / "bands"), names)
    kept = None if names == tuple(range(len(names))) else names
    stored = store(context, stream, partial(MatrixWriter, kept), into)
    return _stored_matrix(*stored, names, len(schema), dtype)


def _stored_matrix(
    paths: Sequence[Path],
    rows: int | None,
    names: tuple[Name, ...] | None,
    width: int,
    dtype: np.dtype,
) -> Matrix:
    """The stores at `paths`, one below another. With a count of `rows`, they are only planned."""
    if rows is None:
        first, *later = map(Matrix.open, paths)
        whole = (
            Matrix(Joined(tuple(matrix_source(each) for each in (first, *later))))
            if later
            else first
        )
        return replace(whole, names=names)
    shape = rows, width
    values = ChunkedArray.new(paths[0], shape, chunks_for(shape[1:], dtype), dtype)
    return Matrix(values, names, path=paths[0])


def _of_matrix(
    context: Context,
    input: Input,
    matrix: Matrix,
    columns: Sequence[str] | None,
    but: Sequence[str],
    by_rows: bool,
) -> Matrix:
    source, picked = matrix_source(matrix), None
    if columns is not None or but:
        known = matrix.names or range(matrix.shape[1])
        places = {str(name): place for place, name in enumerate(known) if str(name) not in but}
        picked = tuple(places[name] for name in columns or places)
        if not picked:
            raise InputError(f"{input.name} has no column besides {listing(but)}.")
        matrix = replace(matrix, names=tuple(known[place] for place in picked), _grid=None)
    if is_sparse(source):
        return with_values(matrix, as_sparse(context, input.name, source, picked, by_rows))
    values = decompressed(context, source if picked is None else Picked(source, picked))
    return matrix if values is source else with_values(matrix, values)


def as_table(context: Context, stream: Stream | Matrix, into: Path | None = None) -> Table:
    dtypes = [storage_of(field) for field in stream.schema]
    paths, rows = store(context, stream, TableWriter, into)
    if rows is None:
        return join_tables(list(map(Table.open, paths)))
    return Table(
        tuple(
            Column(name, kind, ChunkedArray.new(paths[0], (rows,), chunks_for((), dtype), dtype))
            for name, (kind, dtype) in zip(stream.schema.names, dtypes, strict=True)
        )
    )


def _numeric_columns(
    context: Context,
    input: Input,
    data: Table | Stream,
    columns: Sequence[str] | None,
    but: Sequence[str],
) -> pa.Schema:
    schema, kept = data.schema, []
    fields = [schema.field(name) for name in columns or data_columns(data) if name not in but]
    sample = sample_of(data, [field.name for field in fields if is_text(field.type)])
    for field in fields:
        if is_number(field.type) or item_type(field.type):
            kept.append(field)
        elif pa.types.is_decimal(value_type(field.type)) or _meant_as_numbers(
            input, field.name, sample
        ):
            kept.append(field.with_type(pa.float64()))
        elif nests_numbers(field.type) or _lists_numbers(sample.get(field.name, ())):
            raise InputError(
                f"{input.name} has several numbers in each cell of {field.name!r}, but not as a "
                "list. Save them as lists in Parquet, or leave the column out with --columns."
            )
        elif columns:
            raise InputError(f"--columns: {input.name} has {field.type} in {field.name!r}.")
    left_out = [] if columns else sorted(set(schema.names) - {*but, *(f.name for f in kept)})
    if not kept:
        hint = " Check --delimiter and --skip-rows." if isinstance(data, TextFile) else ""
        raise InputError(f"{input.name} has no column of numbers, only {listing(left_out)}.{hint}")
    if left_out:
        context.notice(f"{input.name}: left out {listing(left_out)} (not numbers, or row labels).")
    return pa.schema(kept)


def sample_of(data: Table | Stream, names: Sequence[str]) -> Mapping[str, Sequence[str]]:
    """The first cells of some columns of text."""
    if isinstance(data, TextFile):
        return {name: data.sample[name] for name in names if data.sample}
    if not names:
        return {}
    if isinstance(data, Table):
        data = Table(tuple(column for column in table_columns(data) if column.name in names))
    else:
        data = replace(data.select(names), where=None)
    head = next(data.batches(1 << 16), None)
    return {n: [c.strip() for c in head[n][:100].to_pylist() if c] for n in names if head}


def _lists_numbers(cells: Sequence[str]) -> bool:
    """Whether they are lists of numbers, as pandas, NumPy, DuckDB and PostgreSQL spell them."""
    filled = [cell.strip() for cell in cells if cell.strip() not in ("", "[]", "{}", *NULLS)]
    return bool(filled) and all(map(_NUMBERS_IN_BRACKETS.fullmatch, filled))


def _meant_as_numbers(input: Input, name: str, sample: Mapping[str, Sequence[str]]) -> bool:
    """Whether a text column is mostly numbers. Reading a file so shows any cell that is not."""
    cells = sample.get(name, ())
    if isinstance(data := input.data, TextFile):
        return name not in data.given and mostly_figures(cells, data.nulls)
    if not mostly_figures(cells):
        return False
    if odd := next((cell for cell in cells if cell not in NULLS and not is_numeral(cell)), None):
        raise InputError(
            f"{input.name} has {odd[:40]!r} in column {name!r}, which is mostly numbers. Mend it, "
            "or leave the column out with --columns."
        )
    return False
