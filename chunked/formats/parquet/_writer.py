"""Writing a Parquet file, with the encodings and compression that pay for each column."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...columns import is_number, is_text, to_numpy

_GROUP_ROWS = 1 << 20
_PAGE_ROWS = 1 << 17  # a MiB of float64. The usual 20,000 take half as long again to write


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write the batches to a Parquet file. Each batch ends a row group."""
    batches = iter(batches)
    first = list(islice(batches, 1))
    settings: dict[str, Any] = {
        "use_dictionary": [field.name for field in schema if is_text(field.type)],
        "compression": {
            field.name: "snappy" if first and _shrinks(first[0][place]) else "none"
            for place, field in enumerate(schema)
        },
        "max_rows_per_page": _PAGE_ROWS,
    }
    with pq.ParquetWriter(path, schema, write_page_checksum=True, **settings) as writer:
        while first:
            writer.write_batch(first.pop(), row_group_size=_GROUP_ROWS)
        for batch in batches:
            writer.write_batch(batch, row_group_size=_GROUP_ROWS)


def _shrinks(column: pa.Array) -> bool:
    """Whether a column is worth compressing.

    Snappy can triple the time to write numbers, so it must save a third of a sample's size.
    """
    if not is_number(column.type):
        return True
    sample = to_numpy(column.slice(0, 4096))
    return 3 * len(pa.compress(sample, "snappy")) <= 2 * sample.nbytes
