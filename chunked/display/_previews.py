"""Data at a glance: a few facts, a picture of its chunks, and its first rows."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays import ceil_div
from ._html import SHOWN_COLUMNS, SHOWN_ROWS, PreviewRows, Tiling, card, chunk_tiling
from ._plain_text import rows_of, show_size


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


def of_rows(head: pa.RecordBatch | pa.Table, rows: int, columns: int) -> Preview:
    head = head.slice(0, SHOWN_ROWS).select(range(min(SHOWN_COLUMNS, head.num_columns)))
    caption = "" if head.shape == (rows, columns) else "the first rows"
    facts = {"rows": rows, "columns": columns}
    return Preview(facts, None, PreviewRows(head.schema.names, rows_of(head), caption))


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in sizes)


def _rounded(values: np.ndarray) -> list[list[Any]]:
    if values.dtype.kind not in "fc":
        return values.tolist()
    return [[f"{value:.5g}" for value in row] for row in values.tolist()]
