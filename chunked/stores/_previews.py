"""Each kind of store at a glance: from its metadata, and the first chunk of a few arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays._sources import ceil_div
from ..arrays._zarr import ChunkedArray
from ..display._html import (
    MOST_BLOCKS,
    SHOWN_COLUMNS,
    SHOWN_ROWS,
    Block,
    Rows,
    Tiling,
    card,
    chunk_tiling,
)
from ..display._plain_text import rows_of, show_size
from ._matrix import Matrix, Name
from ._table import Table
from .graph._graph import Graph


class Preview(NamedTuple):
    facts: dict[str, Any]
    tiling: Tiling | None
    rows: Rows


def html_of(data: Matrix | Table | Graph) -> str:
    facts, tiling, rows = preview_of(data)
    title = type(data).__name__ + (f" {data.path.name}" if data.path else "")
    return card(title, facts | plain_facts(getattr(data, "facts", {})), tiling, rows)


def plain_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in facts.items() if isinstance(each, int | float | str)}


def preview_of(data: Matrix | Table | Graph) -> Preview:
    if isinstance(data, Graph):
        return _of_graph(data)
    if isinstance(data, Table):
        return _of_table(data)
    shape = min(SHOWN_ROWS, data.shape[-2]), min(SHOWN_COLUMNS, data.shape[-1])
    if (corner := np.empty(shape, data.dtype)).size:
        data._values.read(corner, 0)
    grain, square = data._values.grain, "variances" in data._statistics
    return of_matrix(data.shape, grain, corner, data.names, square, data.classes)


def of_matrix(
    shape: Sequence[int],
    grain: tuple[int, int] | None,
    corner: np.ndarray,
    names: Sequence[Name] | None,
    square: bool,
    classes: Sequence[Any] | None,
) -> Preview:
    """In a `square` one, the rows have the columns' names."""
    facts = {"shape": _by(shape), "dtype": corner.dtype.name}
    facts["bytes"], tiling = show_size(math.prod(shape) * corner.itemsize), None
    if grain and grain != (1, 1):
        count = math.prod(shape[:-2]) * math.prod(map(ceil_div, shape[-2:], grain))
        facts["chunks"] = f"{count:,} of {_by(grain)}"
        tiling = chunk_tiling(shape[-2:], grain, "chunks")
    header = [str(name) for name in (names or range(shape[-1]))[: corner.shape[1]]]
    labels = header if square else range(len(corner))
    cells = [(label, *row) for label, row in zip(labels, _rounded(corner), strict=False)]
    caption = "the first corner" * (corner.shape != tuple(shape))
    caption += f" of class {classes[0]!r}" if classes and len(shape) == 3 else ""
    return Preview(facts, tiling, Rows(["", *header], cells, caption))


def first_rows(table: Table, rows: int, columns: int) -> pa.RecordBatch:
    narrow = Table(table._columns[:columns])
    return narrow._batch(0, min(rows, table.rows), narrow.schema)


def of_rows(head: pa.RecordBatch | pa.Table, rows: int, columns: int) -> Preview:
    head = head.slice(0, SHOWN_ROWS).select(range(min(SHOWN_COLUMNS, head.num_columns)))
    caption = "the first rows" * (head.shape != (rows, columns))
    facts = {"rows": rows, "columns": columns}
    return Preview(facts, None, Rows(head.schema.names, rows_of(head), caption))


def _of_table(table: Table) -> Preview:
    head, columns = first_rows(table, SHOWN_ROWS, SHOWN_COLUMNS), table._columns
    facts, _, rows = of_rows(head, table.rows, len(columns))
    arrays = [array for column in columns for array in column.arrays.values()]
    facts["bytes"] = show_size(sum(each.shape[0] * each.dtype.itemsize for each in arrays))
    facts["chunks"] = sum(ceil_div(each.shape[0], each.grain[0]) for each in arrays)
    if table._order:
        facts["order"] = ", ".join(name + ":desc" * down for name, down in table._order.keys)
    height = (columns[0].offsets or columns[0].values).grain[0]
    tiling = chunk_tiling((table.rows, len(columns)), (height, 1), "chunks of each column")
    return Preview(facts, tiling, rows)


def _of_graph(graph: Graph) -> Preview:
    """Its first edges would cost all the ids, so the rows are the first vertices."""
    edges, count = graph._in, min(SHOWN_ROWS, graph.vertices)
    facts: dict[str, Any] = {"vertices": graph.vertices, "edges": graph.edges}
    facts |= {"undirected": graph.undirected, "weighted": graph.weighted}
    facts |= {"bytes of edges": show_size(sum(map(edges.size, edges.partitions)))}
    facts |= {"partitions": len(edges.partitions), "snapshot": graph.snapshot}
    folder, snapshot = graph._chain[-1]
    columns = {"vertex": graph._vertices.ids_of(np.arange(count)).tolist()}
    for side in ("in", "out") * (snapshot.counted is not None):
        ChunkedArray.open(folder / f"{side}_degrees").read(degrees := np.empty(count, np.int64), 0)
        columns[f"{side}_degree"] = degrees.tolist()
    caption = "the busiest vertices" + ", before the updates" * graph._changed
    rows = Rows(list(columns), list(zip(*columns.values(), strict=True)), caption)

    step, parts = ceil_div(len(edges.partitions), MOST_BLOCKS // 4) or 1, edges.partitions
    blocks = [
        Block((0, 1), (parts[at].position, parts[at : at + step][-1].end), parts[at].layer > 0)
        for at in range(0, len(parts), step)
    ]
    caption = "partitions, by their edges" + f", {step:,} to a block" * (step > 1)
    if not blocks:
        return Preview(facts, None, rows)
    return Preview(facts, Tiling(1, parts[-1].end, blocks, caption, 0.25, ("base", "deltas")), rows)


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in sizes)


def _rounded(values: np.ndarray) -> list[list[Any]]:
    if values.dtype.kind not in "fc":
        return values.tolist()
    return [[f"{value:.5g}" for value in row] for row in values.tolist()]
