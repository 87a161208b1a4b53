"""From the classes' scores to each row's class, and the table of those."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....chunked import Table
from ....chunked.arrays import ChunkedArray, spans
from ....chunked.columns import with_index
from ....chunked.stores import table_rows, write_table
from ....clusters.executor import Workspace
from ...core import Extent
from ...io import counted, extent_of


@dataclass(frozen=True)
class Decisions:
    """In scratch: each row's best class, or -1 for none, and any probabilities."""

    best: ChunkedArray
    probabilities: ChunkedArray | None

    @classmethod
    def new(cls, folder: Path, rows: int, chunk: int, classes: int | None) -> "Decisions":
        best = ChunkedArray.new(folder / "best", (rows,), (chunk,), np.dtype("int32"))
        if classes is None:
            return cls(best, None)
        shapes = (rows, classes), (chunk, classes)
        return cls(best, ChunkedArray.new(folder / "probabilities", *shapes, np.dtype("float64")))

    def write(self, scores: np.ndarray, row: int) -> None:
        """The scores are log probabilities, but for a constant in each row."""
        highest = scores.max(axis=1, keepdims=True)
        self.best.write(
            np.where(np.isfinite(highest[:, 0]), scores.argmax(axis=1), -1).astype("int32"), row
        )
        if self.probabilities:
            with np.errstate(invalid="ignore"):
                odds = np.exp(scores - highest)
            self.probabilities.write(odds / odds.sum(axis=1, keepdims=True), row)


def table_extent(
    rows: int, classes: tuple[Any, ...], probabilities: bool, labels: Table | None
) -> Extent:
    columns = 1 + probabilities * len(classes)
    nbytes = rows * (8 * columns + max(len(str(label).encode()) for label in classes))
    if labels is not None:
        columns, nbytes = columns + len(labels.schema), nbytes + extent_of(labels).nbytes
    return Extent(rows, columns, nbytes)


def write_decisions(
    decisions: Decisions,
    classes: tuple[Any, ...],
    labels: Table | None,
    facts: Mapping[str, Any],
    step: int,
    store: Path,
    space: Workspace,
) -> None:
    """Any labels, `class` and any probabilities, `step` rows at a time."""
    known, rows = (
        pa.array(classes, pa.uint64() if _is_large(classes[-1]) else None),
        decisions.best.shape[0],
    )
    fields = {"class": known.type}
    for label in classes if decisions.probabilities else ():
        name = str(label)
        while name in fields:
            name += "_"
        fields[name] = pa.float64()
    schema = pa.schema(list(fields.items()))
    if labels is not None:
        schema = with_index(schema, labels.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        for start, stop in spans(0, rows, step):
            decisions.best.read(best := np.empty(stop - start, "int32"), start)
            columns = [] if labels is None else table_rows(labels, start, stop).columns
            columns.append(known.take(pa.array(best, mask=best < 0)))
            if decisions.probabilities:
                decisions.probabilities.read(found := np.empty((len(best), len(classes))), start)
                columns += list(np.ascontiguousarray(found.T))
            yield pa.record_batch(columns, schema=schema)

    write_table(store, schema, counted(batches(), rows, space), facts)


def _is_large(label: Any) -> bool:
    return isinstance(label, int) and label >= 1 << 63
