"""A job's input as observations of named variables, each with any class and weight."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.arrays import ColumnOf, Source, transposed
from ....chunked.columns import Column, index_columns, is_number, is_text, range_index
from ....chunked.errors import listing
from ....chunked.formats import Dataset, Stream, TextOptions, open_dataset
from ....chunked.formats.text import TextFile
from ....chunked.fs import as_path
from ....chunked.stores import (
    Grid,
    Name,
    Observations,
    Stacked,
    matrix_grids,
    matrix_observations,
    matrix_source,
    table_columns,
    write_table,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, Input, OneStage
from ...io import as_matrix, as_table, column_names, columns_named, data_columns
from ...io.inputs import as_series, names_of, row_index
from ...sorting import plain_labels
from ._row_labels import RowLabels, align

MAX_CLASSES = 100_000
_BATCH_BYTES = 1 << 15
COMPARED_ROWS = 1 << 16


@dataclass(frozen=True)
class RowValues:
    """A value for each observation: a column of the input, a file of one column, or an array."""

    option: str  # "by" or "weights"
    column: str | None = None
    path: Path | None = None
    values: pa.Array | None = None
    keys: Any = None  # the index of the `values`, where they came as a Series
    rows: Any = None  # and then that of the input's rows, where it is a frame

    @classmethod
    def of(cls, input: Input, by: Any, data: object, option: str) -> "RowValues":
        named = isinstance(by, str | int | np.integer)
        observations = _observations_of(input.data)
        if named and observations:
            if str(by) in observations.names:
                return cls(option, str(by), values=plain_labels(observations.read(str(by))))
            if str(by) not in column_names(input.data) and not as_path(str(by)).exists():
                raise InputError(
                    f"--{option}: the observations of {input.name} have no column {str(by)!r}. "
                    f"They have {listing(observations.names)}."
                )
        if named and (str(by) in column_names(input.data) or not as_path(str(by)).exists()):
            return cls(option, column=columns_named(input, [by], f"--{option}")[0])
        if isinstance(by, str | os.PathLike):
            return cls(option, path=as_path(by))
        series = as_series(by)
        by = by if series is None else series
        try:
            known = isinstance(by, list | tuple | np.ndarray | pa.Array) or series is not None
            values = pa.array(by if known else np.asarray(by), from_pandas=True)
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            values = plain_labels(values)
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            values = None
        if values is None:
            raise InputError(
                f"{option} needs a column's name, or one value for each row, all of one type."
            )
        if series is None:
            return cls(option, values=values)
        rearranged = observations and (input.text.where or input.text.observations)
        return cls(
            option, values=values, keys=series.index, rows=None if rearranged else row_index(data)
        )


def _observations_of(data: Dataset) -> Observations | None:
    return matrix_observations(data) if isinstance(data, Matrix) else None


def _observation_index(data: Dataset) -> pa.Array | None:
    """The labels of a matrix's rows, such as AnnData's `obs_names`."""
    observations = _observations_of(data)
    return observations.read(observations.index) if observations and observations.index else None


@dataclass(frozen=True)
class Samples:
    source: Source
    names: tuple[Name, ...] | None
    labels: Column | None = None
    counts: Counter[Any] | None = None  # of the rows with each label
    weights: Source | None = None
    others: int = 0  # the variables of `against`, which come first in the source
    other_names: tuple[Name, ...] | None = None
    grid: Grid | None = None  # where the variables are a field's
    other_grid: Grid | None = None

    @property
    def all_names(self) -> list[Name]:
        """For each column of the source. One that has no name has its number."""
        own = self.names or range(self.source.shape[1] - self.others)
        return [*(self.other_names or range(self.others)), *own]


def samples_of(
    context: Context,
    input: Input,
    by_rows: bool,
    columns: object,
    labels: RowValues | None = None,
    weights: RowValues | None = None,
) -> Samples:
    wanted = None if columns is None else columns_named(input, columns, "--columns")
    but = []
    for each in filter(None, (labels, weights)):
        if each.column is None:
            continue
        if by_rows or each.column in (wanted or ()):
            reason = (
                "with --variables rows, give a file or an array" if by_rows else "not a variable"
            )
            raise InputError(
                f"--{each.option} {each.column} must label the observations: {reason}."
            )
        if each.values is None:
            but.append(each.column)
    naming = naming_column(input) if by_rows else None
    but = but if naming is None else [naming]
    matrix = as_matrix(context, input, columns=wanted, but=but, by_rows=by_rows)
    source, names, (_, grid) = matrix_source(matrix), matrix.names, matrix_grids(matrix)
    if by_rows:
        given = input.saved.row_labels if input.saved and not input.text.where else None
        if naming is not None:
            given = _row_labels(input, naming)
        elif given is None and (index := _observation_index(input.data)) is not None:
            given = index.to_pylist()
        source, grid = transposed(source), None
        names = None if given is None else names_of(given, input.name, "rows")
        if source.shape[1] == 0:
            raise InputError(f"{input.name} has no rows, and so no variables.")
    names = None if not names or names == tuple(range(source.shape[1])) else names
    samples = Samples(source, names, grid=grid)
    if weights:
        _, table = _row_table(context, input, matrix, weights, by_rows)
        if not is_number(kind := table.schema.types[0]):
            raise InputError(f"--weights must be numbers, and these are {kind}.")
        numbers = Stacked(table_columns(table), np.dtype("float64"))
        samples = replace(samples, weights=ColumnOf(numbers, 0))
    if labels:
        data, table = _row_table(context, input, matrix, labels, by_rows)
        counts = _find_classes(context, input, data, table)
        samples = replace(samples, labels=table_columns(table)[0], counts=counts)
    return samples


def _row_table(
    context: Context, input: Input, matrix: Matrix, given: RowValues, by_rows: bool
) -> tuple[Table | Stream, Table]:
    """The values as one column in the observations' order: as they are found, and stored."""
    if given.values is not None and given.keys is not None:
        rows = _column_labels(matrix, given) if by_rows else _labels_of_rows(input, given)
        if rows:
            values = align(given.values, given.keys, rows, input.name, given.option)
            given = replace(given, values=values)
    data = _label_table(context, input, given, by_rows)
    table = (
        as_table(context, data, context.scratch / given.option)
        if isinstance(data, Stream)
        else data
    )
    if table.rows != (count := matrix.shape[by_rows]):
        what = "labels" if given.option == "by" else "values"
        raise InputError(f"--{given.option} has {table.rows:,} {what} for {count:,} observations.")
    return data, table


def _find_classes(
    context: Context, input: Input, data: Table | Stream, table: Table
) -> Counter[Any]:
    def planner(budget: Budget) -> OneStage | None:
        overhead = table_columns(table)[0].values.overhead(_BATCH_BYTES)
        wanted = max(1 << 18, min(budget.host_room // 2, 400 * min(table.rows, 2 * MAX_CLASSES)))
        stage = Stage("find classes", 1, Buffers(loose=overhead + wanted))
        return OneStage(stage) if budget.holds(stage.buffers) else None

    stage = context.admit(planner).stage
    if context.planning:
        counts = _count_classes(input.name, data.batches(1 << 20))
    else:
        (counts,) = context.run(stage, [partial(_count, input.name, table)])
    if isinstance(data, TextFile):
        _leave_out_missing(input, counts, data)
    return counts


def _labels_of_rows(input: Input, labels: RowValues) -> RowLabels | None:
    """None for an array, which pandas too matches with a Series by position."""
    data, pandas = input.data, import_module("pandas")
    if labels.rows is not None:
        return RowLabels(labels.rows, declared=True)
    if (index := _observation_index(data)) is not None:
        return RowLabels(pandas.Index(index.to_pandas()), declared=True)
    if isinstance(data, Matrix | Graph):
        return None
    levels = data.index if isinstance(data, Stream) else index_columns(data.schema)
    if levels and not isinstance(data, TextFile):  # whose labels may be R's, which count from 1
        frame = pandas.DataFrame({level: _row_labels(input, level) for level in levels})
        return RowLabels(frame.set_index(list(levels)).index, declared=True)
    if numbered := range_index(data.schema, data.rows or 0):
        return RowLabels(pandas.Index(numbered.labels), declared=True)
    naming = naming_column(input)
    return RowLabels(None if naming is None else pandas.Index(_row_labels(input, naming)), False)


def _column_labels(matrix: Matrix, labels: RowValues) -> RowLabels | None:
    """Where the columns are the observations."""
    if matrix.names is None and labels.rows is None:
        return None
    names = import_module("pandas").Index(matrix.names or range(matrix.shape[1]))
    return RowLabels(names, declared=labels.rows is not None and names.dtype.kind == "i")


def _leave_out_missing(input: Input, counts: Counter[Any], data: TextFile) -> None:
    others = [label for label in counts if label is not None and label not in data.nulls]
    codes = others and all(re.fullmatch("[A-Z]{2}", str(label)) for label in others)
    if counts["NA"] and codes and data.options.na_values is None:
        raise InputError(
            f"{input.name} has the label 'NA' among codes such as {others[0]!r}. If it is a class, "
            "pass --na-values ''; if it is missing, pass --na-values NA."
        )
    for cell in data.nulls:
        del counts[cell]


def _count_classes(name: str, batches: Any) -> Counter[Any]:
    """The rows with each label, from batches of one column. Null and NaN are no label."""
    counts: Counter[Any] = Counter()
    for batch in batches:
        found = plain_labels(batch.column(0)).value_counts()
        counts.update(dict(zip(*(found.field(i).to_pylist() for i in (0, 1)), strict=True)))
        counts = Counter({k: n for k, n in counts.items() if k is not None and k == k})
        if len(counts) > MAX_CLASSES:
            raise InputError(f"--by: {name} has more than {MAX_CLASSES:,} classes, the limit.")
    return counts


def _count(name: str, table: Table, space: Workspace) -> Counter[Any]:
    return _count_classes(name, table.batches(min(8 << 20, space.buffers.loose // 32)))


def _label_table(
    context: Context, input: Input, labels: RowValues, by_rows: bool
) -> Table | Stream:
    if labels.values is not None:
        path, table = context.temporary() / "labels", pa.table({"label": labels.values})
        write_table(path, table.schema, table.to_batches())
        return Table.open(path)
    text = TextOptions(input.text.encoding, input.text.header, na_values=input.text.na_values)
    data = open_dataset(labels.path, text) if labels.path else input.data
    names = [labels.column] if labels.column is not None else data_columns(data)
    if len(names) != 1 or isinstance(data, Graph):
        raise InputError(f"--{labels.option} {labels.path} must hold one column.")
    if labels.path and not by_rows:
        _refuse_another_order(input, data, f"--{labels.option} {labels.path}")
    return _one_column(data, names[0])


def in_another_order(own: list[str], wanted: list[str]) -> bool:
    """Whether two lists of the first rows' labels disagree. Those that only count say nothing."""
    counting = [list(map(str, range(start, start + len(own)))) for start in (0, 1)]
    return own not in counting and any(a != b for a, b in zip(own, wanted, strict=False))


def _refuse_another_order(input: Input, labels: Matrix | Table | Stream, given: str) -> None:
    """A file's labels are taken in order, so row labels that it has must be the input's."""
    if in_another_order(first_row_labels(labels), first_row_labels(input.data)):
        raise InputError(
            f"{given} has other row labels than {input.name}, or in another order. Save it in "
            "the same order, or in Python pass it as a Series, which is matched by its index."
        )


def first_row_labels(data: Dataset) -> list[str]:
    """As text. Empty where it has none."""
    if (index := _observation_index(data)) is not None and is_text(index.type):
        return index[:COMPARED_ROWS].to_pylist()
    if isinstance(data, Matrix | Graph) or not (names := _label_columns(data)):
        return []
    batches = _one_column(data, names[0]).batches(_BATCH_BYTES)
    labels = (str(label) for batch in batches for label in batch.column(0).to_pylist())
    return list(islice(labels, COMPARED_ROWS))


def first_row_times(input: Input) -> np.ndarray:
    """The first rows' labels, if they are times. Otherwise it is empty."""
    data, labels = input.data, _observation_index(input.data)
    if labels is None and input.saved and not input.text.where:
        labels = input.saved.row_labels
    if labels is None and isinstance(data, Table | Stream) and (names := _label_columns(data)):
        first = next(iter(_one_column(data, names[0]).batches(_BATCH_BYTES)), None)
        labels = None if first is None else first.column(0)
    times = np.asarray([] if labels is None else labels[:COMPARED_ROWS])
    return times if times.dtype.kind == "M" else np.empty(0, "datetime64[s]")


def _label_columns(data: Table | Stream) -> list[str]:
    values = set(data_columns(data))
    return [name for name in data.schema.names if name not in values]


def _one_column(data: Matrix | Table | Stream, name: str) -> Table | Stream:
    if isinstance(data, Stream):
        return data.select([name])
    place = column_names(data).index(name)
    if isinstance(data, Matrix):
        return Table((Column.of(name, ColumnOf(matrix_source(data), place)),))
    return Table((table_columns(data)[place],))


def naming_column(input: Input) -> str | None:
    """Where each row is a variable, its name is in the row labels, or else in the first text."""
    data = input.data
    if isinstance(data, Matrix | Graph):
        return None
    text = [
        f.name for f in data.schema if not is_number(f.type) and not pa.types.is_decimal(f.type)
    ]
    return next(iter(_label_columns(data) + text), None)


def _row_labels(input: Input, column: str) -> list[Any]:
    assert not isinstance(input.data, Graph)
    batches = _one_column(input.data, column).batches(1 << 20)
    return [label for batch in batches for label in batch.column(0).to_pylist()]
