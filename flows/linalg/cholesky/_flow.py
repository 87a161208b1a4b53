"""Solving A X = B, where A is a covariance or another symmetric positive definite matrix.

A left-looking Cholesky factorization by tiles, in float64, writes the factor to scratch and
substitutes forward as it goes. One more pass over the factor substitutes backward.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Unpack

import numpy as np
import pyarrow as pa

from ....chunked import InputError, Matrix, Table
from ....chunked.arrays import BATCH_BYTES, Source, read_all, transposed
from ....chunked.errors import listing
from ....chunked.stores import (
    Name,
    Stacked,
    bands,
    finish_matrix,
    matrix_grids,
    matrix_source,
    table_columns,
    write_table,
)
from ...core import Context, Extent, Input
from ...io import as_matrix
from ...job import Job
from ...results import MatrixResult, TableResult
from ...spec import Data, Options, PathLike, flow
from ..covariance import rearranged
from ..projection import observation_labels
from ._driver import Definite, solve_rows
from ._plan import plan_solving
from ._symmetry import check_symmetry, plan_symmetry


@flow("solve a linear system whose matrix is a covariance")
def solve(
    data: object,
    out: PathLike | None = None,
    *,
    rhs: Annotated[Any, Data("the right-hand side: a vector, or a column for each", "B")],
    **options: Unpack[Options],
) -> MatrixResult | TableResult:
    """Solve `A x = b` by Cholesky's method. The matrix may be larger than memory.

    Parameters
    ----------
    data : path, array, frame or result
        A result of `cov`, or any other symmetric positive definite matrix.
    out : path, optional
        Where to write: `.zarr`, `.parquet`, `.csv`, `.npy`, or `name/` for Parquet parts. By
        default, scratch that goes when the result does.
    rhs : path, array, frame or result
        A vector, or a matrix with a column for each right-hand side. Rows with labels are matched
        to the variables by name.
    **options
        Those of every flow, such as `memory`, `device` and `overwrite`. See `flows.Options`.

    Returns
    -------
    MatrixResult or TableResult
        The solution in float64, in the shape of `rhs` and the order of the variables: for a vector,
        a table of the one column `solution`. `facts["log_determinant"]` is the matrix's.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.solve([[4.0, 2.0], [2.0, 2.0]], rhs=[8.0, 6.0])
    >>> result.to_numpy(), round(result.facts["log_determinant"], 4)
    (array([1., 2.]), 1.3863)
    """
    with Job("solve", data, out, options, matrix=True, peeks=True) as job:
        context, sides = job.context, job.open_matrix(rhs)
        given = _definite(context, job.input)
        vector = _is_vector(sides) and not _has_labels(sides)
        rows, names, labels = _right_hand_sides(context.apart("rhs"), sides, vector, given)
        count, variables = rows.shape

        source, ours = matrix_source(given.matrix), given.matrix.facts.get("flow") == "cov"
        checking, plans = context.admit_all(
            None if ours else partial(plan_symmetry, source),
            partial(plan_solving, source, rows),
            result=Extent(variables, count, 8 * variables * count, matrix=not vector),
        )
        context.start()
        _check_finite(rows, sides.name)
        if checking:
            check_symmetry(context, checking.stage, given)
        path = context.scratch / "solution" if vector else context.store / "values"
        solution, log_determinant = solve_rows(context, plans, given, rows, path)

        facts = {"variables": variables, "sides": count, "log_determinant": log_determinant}
        if vector:
            table = pa.table({"solution": read_all(solution)[:, 0]})
            write_table(context.store, table.schema, table.to_batches(), {"flow": "solve", **facts})
            return job.finish(TableResult, facts)
        if labels is not None:
            write_table(context.store / "labels", labels.schema, labels.to_batches())
        finish_matrix(context.store, names, {"flow": "solve", **facts})
        return job.finish(MatrixResult, facts)


def _definite(context: Context, input: Input) -> Definite:
    matrix = as_matrix(context, input)
    rows, columns = matrix.shape
    if rows != columns or not rows or "against" in matrix.facts:
        raise InputError(
            f"{input.name} is {rows:,} x {columns:,} and not symmetric. solve needs a covariance: "
            "make one with cov."
        )
    if matrix.dtype.kind == "c":
        raise InputError(f"{input.name} is complex, and solve needs real numbers.")
    given, facts = Definite(input.name, matrix), matrix.facts
    if facts.get("flow") == "cov" and facts["missing"] != "pairwise":
        given.check_rank(
            0, facts["observations"], facts.get("center", True) * facts.get("classes", 1)
        )
    return given


def _is_vector(sides: Input) -> bool:
    return isinstance(sides.data, Table) and sides.data.schema.names == ["0"]


def _has_labels(sides: Input) -> bool:
    """Whether it is an object whose rows have labels that do more than count them."""
    labels = sides.saved.row_labels if sides.saved else None
    return labels is not None and list(labels) != list(range(len(labels)))


def _right_hand_sides(
    context: Context, sides: Input, vector: bool, given: Definite
) -> tuple[Source, Sequence[Name] | None, pa.Table | None]:
    """A row for each, in the matrix's order; their names; and the solution's row labels."""
    variables, names = given.matrix.shape[1], given.matrix.names
    if _is_vector(sides) and isinstance(sides.data, Table):
        if not pa.types.is_floating(kind := sides.data.schema.types[0]) and not pa.types.is_integer(
            kind
        ):
            raise InputError(f"--rhs {sides.name} holds {kind}, and must hold numbers.")
        matrix = Matrix(Stacked(table_columns(sides.data), np.dtype("float64")))
    else:
        matrix = as_matrix(context, sides, by_rows=True)
    labels = None if vector else observation_labels(context, sides, False, variables)
    if matrix.dtype.kind == "c":
        raise InputError(f"--rhs {sides.name} is complex, and solve needs real numbers.")
    if matrix.rows != variables or not matrix.shape[1]:
        raise InputError(
            f"--rhs {sides.name} is {matrix.rows:,} x {matrix.shape[1]:,}, and needs a row for "
            f"each of the {variables:,} variables of {given.name}."
        )
    ours, theirs = matrix_grids(given.matrix)[1], matrix_grids(matrix)[0]
    if ours and theirs and not (names and matrix.row_names) and ours.differs_from(theirs):
        raise InputError(
            f"--rhs {sides.name} is on another grid than {given.name}. Give its dimensions the "
            "same order and the same coordinates."
        )
    rows = transposed(matrix_source(matrix))
    if context.planning:
        return rows, matrix.names, None
    if labels is None:
        own = matrix.row_names if "against" in matrix.facts else None
        table = pa.table({"variable": own}) if own else None
    else:
        table = pa.Table.from_batches(labels.batches()).replace_schema_metadata()
    if table is None:
        return rows, matrix.names, pa.table({"variable": names}) if names else None
    found = [str(label) for label in table.column(0).to_pylist()]
    counting = any(found == list(map(str, range(first, first + variables))) for first in (0, 1))
    places = {label: place for place, label in enumerate(found)}
    wanted = [str(name) for name in names or range(variables)]
    absent = [name for name in wanted if name not in places]
    if absent and (counting or not names):
        return rows, matrix.names, table
    if absent:
        raise InputError(f"--rhs {sides.name} has no row for the variables {listing(absent)}.")
    order = [places[name] for name in wanted]
    return rearranged(rows, order), matrix.names, table.take(order)


def _check_finite(rows: Source, name: str) -> None:
    if not all(np.isfinite(band).all() for band in bands(rows, BATCH_BYTES // 16)):
        raise InputError(f"--rhs {name} has missing or infinite values.")
