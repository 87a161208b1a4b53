"""Factoring and solving as operations: each runs a plan that its caller has admitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import ChunkedArray, Source, spans
from ....chunked.stores import matrix_source
from ....clusters.memory import shares
from ...core import Context
from ._blocks import Factoring, Pivots, factor_blocks
from ._plan import FactorPlan, SolvePlan
from ._substitution import backward

FLOAT64 = np.dtype("float64")
_REMEDY = "Make the covariance with --shrinkage, such as --shrinkage ledoit-wolf."


@dataclass(frozen=True)
class Definite:
    """A matrix, or one for each class, that should be positive definite."""

    name: str  # in messages
    matrix: Matrix

    @property
    def count(self) -> int:
        return math.prod(self.matrix.shape[:-2])

    @property
    def tolerance(self) -> float:
        """The error of a covariance's entries. A smaller pivot cannot be told from 0."""
        return 1e-5 if self.matrix.dtype.kind == "f" and self.matrix.dtype.itemsize < 8 else 1e-12

    def title(self, layer: int) -> str:
        classes = self.matrix.classes if len(self.matrix.shape) == 3 else None
        return f"class {classes[layer]!r} of {self.name}" if classes else self.name

    def check_rank(self, layer: int, rows: int, means: int) -> None:
        """Refuse a covariance that has too few rows for its variables, and was not shrunk."""
        variables, shrinkage = self.matrix.shape[-1], self.matrix.facts.get("shrinkage", 0)
        if rows - means < variables and not np.any(shrinkage):
            raise InputError(
                f"{self.title(layer)} is singular: it has {rows:,} rows for {variables:,} "
                f"variables. {_REMEDY}"
            )

    def refuse(self, layer: int, variable: int) -> NoReturn:
        """Say why this variable is the first with no pivot."""
        names, row = self.matrix.names or range(variable + 1), np.empty((1, variable + 1))
        matrix_source(self.matrix).read(row, layer * self.matrix.shape[-1] + variable)
        name = names[variable]
        if len(missing := np.flatnonzero(~np.isfinite(row[0]))):
            other = int(missing[-1])
            pair = "" if other == variable else f" with {names[other]!r}"
            raise InputError(
                f"{self.title(layer)} has {row[0, other]} for the variable {name!r}{pair}. Make "
                "the covariance without it, or see its --missing."
            )
        raise InputError(
            f"{self.title(layer)} is singular or indefinite, from the variable {name!r} on. "
            f"{_REMEDY}"
        )


class Factor(NamedTuple):
    lower: ChunkedArray  # L. Only the chunks of its lower triangle exist, in the `stored` columns
    solved: ChunkedArray  # for each right-hand side b, a row: in those, the y for which L y = b
    log_determinant: float


def factor(
    context: Context, plan: FactorPlan, given: Definite, rhs: Source | None = None
) -> list[Factor]:
    """Each matrix's factor, in scratch. `rhs` has a row for each right-hand side."""
    strips, source = plan.strips, matrix_source(given.matrix)
    variables, chunks = strips.variables, (strips.side, strips.side)
    context.check_space(given.count * (plan.stored_bytes + 8 * variables * strips.sides), 0)
    problems = []
    for layer in range(given.count):
        folder = context.scratch / "factors" / str(layer)
        arrays = tuple(
            ChunkedArray.new(folder / name, (rows, variables), chunks, FLOAT64)
            for name, rows in [("lower", variables), ("solved", strips.sides)]
        )
        sources = (source, rhs) if rhs else (source,)
        first_row = layer * variables
        problems.append(
            Factoring(strips, sources, arrays, plan.solving, first_row, given.tolerance)
        )

    logarithms = [0.0] * given.count
    for stage, blocks in zip(plan.stages, plan.rounds, strict=True):
        work = [(problem, block) for problem in problems for block in blocks]
        units = [partial(factor_blocks, share) for share in shares(work, stage.units)]
        found: Sequence[Pivots] = [each for unit in context.run(stage, units) for each in unit]
        for index, pivots in enumerate(found):
            if pivots.failure is not None:
                given.refuse(index // len(blocks), pivots.failure)
            logarithms[index // len(blocks)] += pivots.log_determinant
    return [
        Factor(each.factor[0], each.factor[1], log)
        for each, log in zip(problems, logarithms, strict=True)
    ]


def solve_rows(
    context: Context,
    plans: SolvePlan,
    given: Definite,
    rhs: Source,
    path: Path,
) -> tuple[ChunkedArray, float]:
    """For each row b of `rhs`, the x for which A x = b, as a column of an array at `path`.

    Also gives the logarithm of A's determinant.
    """
    factoring, plan = plans.factoring, plans.backward
    (found,) = factor(context, factoring, given, rhs)
    out = ChunkedArray.new(path, rhs.shape[::-1], (plan.height, plan.batch), FLOAT64)
    batches = (range(*span) for span in spans(0, rhs.shape[0], plan.batch))
    unit = partial(backward, found.lower, factoring.stored, found.solved)
    units = [partial(unit, batch, out) for batch in batches]
    context.run(plan.stages[0], units)
    out.write_metadata()
    return out, found.log_determinant
