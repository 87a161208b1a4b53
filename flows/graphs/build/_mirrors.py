"""A matrix's entries as undirected edges: the entry (i, j) and its mirror (j, i) are one edge.

The entries are sorted by their lower end, their higher end, and their side of the diagonal, which
brings mirrors together. One pass then keeps, for each pair of ends, the entries of one side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Appender, ChunkedArray, Source, spans
from ....chunked.columns import Column
from ....chunked.fs import remove
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context
from ...sorting import Records, SortKey, sort_records
from ._edges import Edges
from ._keys import EdgeWeights

_ENTRY_BYTES = 192  # in the pass, with its temporaries
_MOST_ENTRIES = 1 << 18  # that the pass takes at a time
_ROUNDING = {"float64": 1e-12, "float32": 1e-6}  # by which computed mirrors may differ


@dataclass(frozen=True)
class _MirrorKey:
    """Each entry's `lower` or `higher` end, or whether it is `below` the diagonal."""

    edges: Edges
    part: Literal["lower", "higher", "below"]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.edges.count,)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("uint8") if self.part == "below" else self.edges.dtype

    @property
    def grain(self) -> tuple[int, int]:
        return self.edges.table.grain[0], 1

    def overhead(self, nbytes: int) -> int:
        return 2 * nbytes + self.edges.table.overhead(2 * nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.edges.read_pairs(pairs := np.empty((len(out), 2), self.edges.dtype), row)
        function = {"lower": np.minimum, "higher": np.maximum, "below": np.greater}[self.part]
        function(pairs[:, 0], pairs[:, 1], out=out)


@dataclass(frozen=True)
class _MirrorPlan:
    step: int
    stages: tuple[Stage]


def without_mirrors(context: Context, edges: Edges, folder: Path, compare: bool) -> Edges:
    """With `compare`, mirrors whose weights differ are an error."""
    if not edges.count:
        return edges
    arrays: list[Source] = [_MirrorKey(edges, part) for part in ("lower", "higher", "below")]
    if edges.weights:
        arrays.append(EdgeWeights(edges.weights.values, np.dtype("float64"), undirected=False))
    records = Records(tuple(arrays), (SortKey(0), SortKey(1), SortKey(2)), edges.held)
    columns = sort_records(context, records, folder / "sorted", kept=len(arrays))

    plan = context.admit(partial(_plan_pass, columns))
    work = partial(_keep_one_side, edges, columns, compare, plan.step, folder)
    ((table, weights),) = context.run(plan.stages[0], [work])
    remove(folder / "sorted")
    weighed = edges.weights and Column.of(edges.weights.name, weights)
    return replace(edges, table=table, columns=(0, 1), weights=weighed, coded=None)


def _plan_pass(columns: Sequence[Source], budget: Budget) -> _MirrorPlan | None:
    (rows,) = columns[0].shape
    step = max(1, min(rows, budget.host_room // (2 * _ENTRY_BYTES), _MOST_ENTRIES))
    buffers = Buffers(loose=_ENTRY_BYTES * step + max(each.overhead(8 * step) for each in columns))
    nbytes = rows * sum(each.dtype.itemsize for each in columns)
    stage = Stage("join mirrors", 1, buffers, nbytes, nbytes)
    return _MirrorPlan(step, (stage,)) if budget.holds(buffers) else None


def _keep_one_side(
    edges: Edges,
    columns: Sequence[Source],
    compare: bool,
    step: int,
    folder: Path,
    space: Workspace,
) -> tuple[ChunkedArray, ChunkedArray]:
    table = Appender(folder / "ends", edges.dtype, (2,))
    kept_weights = Appender(folder / "weights", np.dtype("float64"))
    # The last pair of ends may go on in the next piece. It is carried as one entry for each side.
    carried = [np.empty(0, column.dtype) for column in columns]
    for start, stop in spans(0, edges.count, step):
        space.progress(start / edges.count)
        old, piece = len(carried[0]), []
        for column, before in zip(columns, carried, strict=True):
            piece.append(values := np.empty(old + stop - start, column.dtype))
            values[:old] = before
            column.read(values[old:], start)
        lower, higher, below, *weights = piece

        same_ends = np.r_[False, (lower[1:] == lower[:-1]) & (higher[1:] == higher[:-1])]
        sides = np.flatnonzero(~same_ends | np.r_[True, below[1:] != below[:-1]])
        is_mirror = same_ends[sides]
        totals = [lower[sides], higher[sides], below[sides]]
        totals += [np.add.reduceat(each, sides) for each in weights]  # as a matrix's repeats add
        last_pair = len(sides) - 1 - int(is_mirror[-1])
        carried = [each[last_pair:].copy() for each in totals]
        if weights and compare:
            whole = len(sides) if stop == edges.count else last_pair
            _compare(edges, totals, np.flatnonzero(is_mirror[:whole]))

        kept = ~np.repeat(is_mirror, np.diff(sides, append=len(lower)))
        kept[:old] = False
        ends = np.stack([lower[kept], higher[kept]], axis=1)
        table.append(np.where(below[kept, None], ends[:, ::-1], ends))
        if weights:
            kept_weights.append(weights[0][kept])
    return table.close(), kept_weights.close()


def _compare(edges: Edges, totals: list[np.ndarray], mirrors: np.ndarray) -> None:
    """Each of the `mirrors` comes just after the entry that it must equal."""
    assert edges.weights
    lower, higher, _, weights = totals
    rounding = _ROUNDING.get(edges.weights.values.dtype.name, 0)
    equal = np.isclose(weights[mirrors], weights[mirrors - 1], rounding, 0, equal_nan=True)
    if equal.all():
        return
    place = mirrors[equal.argmin()]
    ends = edges.as_given(int(lower[place])), edges.as_given(int(higher[place]))
    raise InputError(
        f"{edges.name} has the weight {weights[place - 1]} at {ends} and {weights[place]} at "
        f"{ends[::-1]}, and an undirected edge has one. Make it symmetric, as A.maximum(A.T) does, "
        "or leave out --undirected. --duplicates merge imports it without weights."
    )
