"""`import_matrix` and `export`: the same values in another format, in one or two passes."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from ...chunked import Graph, InputError, Matrix, StoreError, Table
from ...chunked.arrays import ChunkedArray, CsrArray, Source, ceil_div, chunks_for
from ...chunked.formats import Stream, bytes_at
from ...chunked.fs import copy_files
from ...chunked.stores import (
    SPARSE_ARRAYS,
    arrays_of,
    arrays_of_graph,
    finish_matrix,
    finish_sparse_values,
    matrix_grids,
    matrix_source,
    write_table,
)
from ...chunked.stores.graph import record_newest
from ...clusters.device import view
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage, unit_count
from ..core import Context, Input, OneStage, facts_of, plan_audit, plan_writing
from ..graphs import GraphResult
from ..io import as_matrix, as_table, carry, check_writable, counted, extent_of
from ..job import Job
from ..results import MatrixResult, TableResult
from ..spec import Options, PathLike, flow
from ._open import kind_of


@flow("store an array, or a table's numeric columns, as a matrix")
def import_matrix(
    data: object, out: PathLike | None = None, **options: Unpack[Options]
) -> MatrixResult:
    """Store a matrix in the chunks that flows read fastest.

    This pays off for text, Parquet or compressed input that is read more than once. A sparse
    matrix stays sparse, and variables keep their names and coordinates.

    Parameters
    ----------
    data : path, array, frame or result
        A 2-D array, or a table, which contributes its numeric columns.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or `name/` for
        Parquet parts. By default, scratch that goes when the result does.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    MatrixResult
        The stored matrix.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> table = pa.table({"height": [1.6, 1.8, 1.7], "weight": [60, 80, 75]})
    >>> matrix = flows.import_matrix(table, "people.zarr")
    >>> matrix.shape, matrix.names
    ((3, 2), ('height', 'weight'))
    """
    with Job("import-matrix", data, out, options, matrix=True) as job:
        context = job.context
        to_store = context.format == ".zarr"
        into = context.store if to_store and isinstance(job.input.data, Stream) else None
        matrix = as_matrix(context, job.input, into)
        if to_store and (into is None or matrix.path != into):
            _rechunk(context, matrix)
        return job.finish(MatrixResult, facts_of(matrix), None if to_store else matrix)


@flow("write any input in another format")
def export(
    data: object, out: PathLike, **options: Unpack[Options]
) -> MatrixResult | TableResult | GraphResult:
    """Write any input in another format. Outside Zarr, a graph is its edge list.

    Parameters
    ----------
    data : path, array, frame or result
        What to write.
    out : path
        Its name decides the format: `.zarr`, `.parquet`, `.csv`, `.jsonl`, `.arrow`, `.npy`, or
        `name/` for Parquet parts.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    MatrixResult, TableResult or GraphResult
        A result of the input's kind.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from outcore import flows
    >>> result = flows.export(pa.table({"x": [1, 2], "y": [3, 4]}), "points.csv")
    >>> print(result.path.read_text(), end="")
    "x","y"
    1,3
    2,4
    """
    if out is None:
        raise InputError("export needs an output. Name one with -o.")
    with Job("export", data, out, options) as job:
        context = job.context
        job.input = carry(
            job.input, context.format, named=context.format == ".csv"
        )  # there, the first row stays the first
        source, to_store = job.input.data, context.format == ".zarr"
        if isinstance(source, Stream):
            check_writable(context, source.schema)
            source = as_table(context, source, context.store if to_store else None)
        elif to_store and source.path:
            _copy_store(context, job.input, source.path)
        elif to_store and isinstance(source, Matrix):
            _rechunk(context, as_matrix(context, job.input))
        elif to_store and isinstance(source, Table):
            plan = context.admit(
                partial(plan_writing, format=".zarr", extent=extent_of(source)), last=True
            )
            copy = partial(_copy_table, source, plan.batch_bytes, context.store)
            context.run(plan.stages[0], [copy])
        return job.finish(kind_of(source), facts_of(source), None if to_store else source)


def _rechunk(context: Context, matrix: Matrix) -> None:
    source, folder = matrix_source(matrix), context.store / "values"
    if isinstance(source, CsrArray):
        arrays = source.offsets, source.indices, source.values
        _copy_arrays(context, dict(zip(map(folder.joinpath, SPARSE_ARRAYS), arrays, strict=True)))
        finish_sparse_values(folder, source.shape)
    else:
        _copy_arrays(context, {folder: source})
    finish_matrix(context.store, matrix.names, grid=matrix_grids(matrix)[1])


def _copy_arrays(context: Context, sources: Mapping[Path, Source]) -> None:
    nbytes = sum(math.prod(each.shape) * each.dtype.itemsize for each in sources.values())
    row = max(
        math.prod(chunks_for(each.shape[1:], each.dtype)[1:]) * each.dtype.itemsize
        for each in sources.values()
    )

    def overhead(size: int) -> int:
        return max(each.overhead(size) for each in sources.values())

    def planner(budget: Budget) -> OneStage | None:
        ring = budget.on_cpu().ring(nbytes, overhead)
        buffers = Buffers(inbound=ring, loose=ring.slots * overhead(ring.size))
        units = max(1, min(unit_count(nbytes, budget.on_cpu()), ceil_div(nbytes, ring.size)))
        stage = Stage("copy chunks", units, buffers, nbytes, nbytes)
        return OneStage(stage) if row <= ring.size and budget.holds(buffers) else None

    (stage,) = context.admit(planner, last=True).stages
    pairs = []
    for path, source in sources.items():
        chunks = chunks_for(source.shape[1:], source.dtype, stage.buffers.inbound.size)
        pairs.append((source, ChunkedArray.new(path, source.shape, chunks, source.dtype)))
    units = [partial(_copy_chunks, pairs, unit, stage.units) for unit in range(stage.units)]
    context.run(stage, units)
    for _, target in pairs:
        target.write_metadata()


def _copy_chunks(
    pairs: Sequence[tuple[Source, ChunkedArray]], unit: int, units: int, space: Workspace
) -> None:
    """Every `units`th chunk of each target."""

    def copy(source: Source, target: ChunkedArray, chunk: int, slot: np.ndarray) -> None:
        corner = np.multiply(divmod(chunk, target.grid[1]), target.grain).tolist()
        sides = zip(target.chunks, target.shape, corner, strict=False)
        values = view(slot, tuple(min(most, size - at) for most, size, at in sides), target.dtype)
        source.read(values, *corner)
        target.write(values, *corner)
        space.gauges.count("read", values.nbytes)
        space.gauges.count("write", values.nbytes)

    for number, (source, target) in enumerate(pairs):
        chunks = range(unit, math.prod(target.grid), units)
        for done, _ in enumerate(space.pipeline.map(partial(copy, source, target), chunks)):
            space.progress((number + done / len(chunks)) / len(pairs))


def _copy_table(table: Table, batch_bytes: int, path: Path, space: Workspace) -> None:
    write_table(path, table.schema, counted(table.batches(batch_bytes), table.rows, space))


def _copy_store(context: Context, input: Input, path: Path) -> None:
    """It is checked first: a damaged store must not take the place of a sound copy."""
    graph = input.data if isinstance(input.data, Graph) else None
    arrays = arrays_of_graph(graph) if graph else arrays_of(path)
    audit = context.admit(partial(plan_audit, list(arrays)))
    nbytes = bytes_at(path)
    stage = Stage("copy store", 1, Buffers(), nbytes, nbytes)
    context.admit(lambda budget: OneStage(stage), pin=False, last=True)
    for faults in filter(None, context.run(audit.stages[0], audit.units)):
        raise StoreError(faults[0])
    newest = graph.snapshot if graph else None
    context.run(stage, [partial(_copy_files, path, context.store, newest)], "copy")


def _copy_files(source: Path, target: Path, newest: int | None, space: Workspace) -> None:
    def wanted(name: Path) -> bool:
        top, number, *_ = *name.parts, ""
        later = (
            newest is not None and top == "snapshots" and number.isdigit() and int(number) > newest
        )
        return not later and not any(part.endswith(".draft") for part in name.parts)

    for done in copy_files(source, target, wanted):
        space.progress(done)
    if newest is not None:
        record_newest(target, newest)
