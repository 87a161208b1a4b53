"""Data at a glance: a few facts, a picture of its chunks, and its first rows."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays import ceil_div
from ._html import SHOWN_COLUMNS, SHOWN_ROWS, PreviewRows, Tiling, card, chunk_tiling
from ._plain_text import figure, rows_of, show_size

SortKeys = Sequence[tuple[str, bool]]  # each column that a table is sorted by, and if it descends


class Preview(NamedTuple):
    """What is shown of a data set: facts, a picture of its chunks, and its first rows."""

    facts: dict[str, Any]
    tiling: Tiling | None
    rows: PreviewRows


def html_of(kind: str, path: Path | None, preview: Preview, facts: Mapping[str, Any]) -> str:
    """What a notebook shows of a store."""
    title = f"{kind} {path.name}" if path else kind
    return card(title, preview.facts | plain_facts(facts), preview.tiling, preview.rows)


def plain_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in facts.items() if isinstance(each, int | float | str)}


def of_matrix(
    shape: Sequence[int],
    grain: tuple[int, int] | None,
    corner: np.ndarray,
    names: Sequence[object] | None,
    row_names: Sequence[object] | None,
    classes: Sequence[Any] | None,
) -> Preview:
    """A matrix's preview."""
    facts = {"shape": _by(shape), "dtype": corner.dtype.name}
    facts["bytes"], tiling = show_size(math.prod(shape) * corner.itemsize), None
    if grain and grain != (1, 1):
        count = math.prod(shape[:-2]) * math.prod(map(ceil_div, shape[-2:], grain))
        facts["chunks"] = f"{count:,} of {_by(grain)}"
        tiling = chunk_tiling(shape[-2:], grain, "chunks")
    header = [str(name) for name in (names or range(shape[-1]))[: corner.shape[1]]]
    labels = list(map(str, row_names[: len(corner)])) if row_names else range(len(corner))
    cells = [(label, *row) for label, row in zip(labels, _rounded(corner), strict=False)]
    caption = "" if corner.shape == tuple(shape) else "the first corner"
    caption += f" of class {classes[0]!r}" if classes and len(shape) == 3 else ""
    return Preview(facts, tiling, PreviewRows(["", *header], cells, caption))


def shown_columns(names: Sequence[str], order: SortKeys, most: int) -> list[int]:
    """The places of any keys and of the first other columns, from left to right."""
    keys = dict(order)
    return sorted(sorted(range(len(names)), key=lambda place: names[place] not in keys)[:most])


def spelled_order(order: SortKeys) -> str:
    """As `--by` takes it."""
    return ", ".join(f"{name}:desc" if descending else name for name, descending in order)


def of_rows(head: pa.RecordBatch | pa.Table, rows: int, columns: int, order: SortKeys) -> Preview:
    head = head.slice(0, SHOWN_ROWS).select(shown_columns(head.schema.names, order, SHOWN_COLUMNS))
    caption = "" if head.shape == (rows, columns) else "the first rows"
    facts: dict[str, Any] = {"rows": rows, "columns": columns}
    if order:
        facts["order"] = spelled_order(order)
    return Preview(facts, None, PreviewRows(head.schema.names, rows_of(head), caption))


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in sizes)


def _rounded(values: np.ndarray) -> list[list[Any]]:
    if values.dtype.kind == "c":
        return [[f"{value:.5g}" for value in row] for row in values.tolist()]
    if values.dtype.kind == "f":
        return [[figure(value, 5) for value in row] for row in values.tolist()]
    return values.tolist()
