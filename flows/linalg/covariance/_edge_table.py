"""From the tiles' edges to one table, in an order that no budget changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked import Table
from ....chunked.arrays import Appender, ChunkedArray, Source
from ....chunked.fs import open_buffered
from ....chunked.stores import Name, Network, bands, write_table
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, fit
from ...core import Context, Extent, Input, WritePlan, plan_writing
from ...io import counted
from ...sorting import Records, SortKey, sort_records
from ._edges import EDGE, EdgeRule
from ._problem import CovProblem


def check_room(context: Context, input: Input, names: Sequence[Name]) -> None:
    """Refuse now, and not after the tiles, a budget that cannot hold the vertices."""
    fit(partial(_plan_table, names, 1 << 30), context.budget, f"the edge table of {input.name}")


def _plan_table(names: Sequence[Name], nbytes: int, budget: Budget) -> WritePlan | None:
    held = sum(len(str(name).encode()) + 160 for name in names)
    return plan_writing(budget, ".zarr", Extent(nbytes // EDGE.itemsize, 4, nbytes, lambda _: held))


def write_edges(
    context: Context,
    problem: CovProblem,
    rule: EdgeRule,
    names: Sequence[Name],
    facts: Mapping[str, Any],
) -> Table:
    """By source, and then by target or, for `top`, from the strongest down.

    `names` has all the variables, those of `against` first.
    """
    tiling, folder = problem.plan, context.scratch / "edges"
    files = [problem.edge_file((i, j)) for i in tiling.down for j in tiling.across[: i + 1]]
    nbytes = sum(file.stat().st_size for file in files)
    longest = max(len(str(name).encode()) for name in names)

    def in_batches(work: Callable[[int, Workspace], Any]) -> Any:
        plan = context.admit(partial(_plan_table, names, nbytes))
        rows = max(1, plan.batch_bytes // (32 + 2 * longest))
        return context.run(plan.stages[0], [partial(work, rows)])[0]

    arrays = in_batches(partial(_gather, files, rule, folder))

    keys = (
        (SortKey(0), SortKey(3, descending=True), SortKey(1))
        if rule.top
        else (SortKey(0), SortKey(1))
    )
    ordered = sort_records(context, Records(arrays, keys), folder / "sorted", kept=3)

    kind, store = pa.from_numpy_dtype(problem.shape.result), context.store
    in_batches(partial(_write, ordered, rule, names, problem.others, kind, facts, store))
    return Table.open(store)


def _gather(
    files: Sequence[Path], rule: EdgeRule, folder: Path, rows: int, space: Workspace
) -> tuple[ChunkedArray, ...]:
    """Sources, targets, weights and, for `top`, strengths."""
    dtypes = [EDGE[0], EDGE[1], EDGE[2]]
    if rule.top:
        dtypes.append(EDGE[2])
    arrays = [Appender(folder / str(index), dtype) for index, dtype in enumerate(dtypes)]
    for done, path in enumerate(files):
        space.progress(done / len(files))
        with open_buffered(path) as file:
            while len(block := file.read(rows * EDGE.itemsize)) >= EDGE.itemsize:
                edges = np.frombuffer(block, EDGE, len(block) // EDGE.itemsize)
                columns = edges["source"], edges["target"], edges["weight"], abs(edges["weight"])
                for array, values in zip(arrays, columns, strict=False):
                    array.append(values)
    return tuple(array.close() for array in arrays)


def _write(
    arrays: Sequence[Source],
    rule: EdgeRule,
    names: Sequence[Name],
    others: int,
    weight: pa.DataType,
    facts: Mapping[str, Any],
    store: Path,
    rows: int,
    space: Workspace,
) -> None:
    if len(set(map(type, names))) > 1:
        names = list(map(str, names))
    vertices: Any = tuple(dict.fromkeys([*names[others:], *names[:others]]))
    ids = pa.array(names)
    schema = pa.schema([("source", ids.type), ("target", ids.type), ("weight", weight)])

    def batches() -> Iterator[pa.RecordBatch]:
        taken = np.zeros(len(ids), np.int64)
        pieces = (bands(array, rows * array.dtype.itemsize) for array in arrays)
        for sources, targets, weights in zip(*pieces, strict=True):
            keep = slice(None)
            if rule.top:
                ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
                keep = taken[sources] + ranks < rule.top
                np.add.at(taken, sources, 1)
            ends = ids[others:].take(sources[keep]), ids.take(targets[keep])
            yield pa.record_batch([*ends, pa.array(weights[keep]).cast(weight)], schema=schema)

    described = Network(not others, vertices).attach(schema)
    write_table(store, described, counted(batches(), arrays[0].shape[0], space), facts)
