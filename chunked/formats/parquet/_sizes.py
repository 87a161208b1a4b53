"""What Parquet's columns take in memory, as far as footers and a few rows can tell."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from ...arrays import ceil_div
from ...columns import leaves_of

PAGE_BYTES = 1 << 20  # the usual writers' limit for a page, and for a dictionary
_FIELD_BYTES, _CHUNK_BYTES = 4 << 10, 1 << 10  # a footer, parsed: a column, and it in a row group
_READER_BYTES = 12 << 10


@dataclass
class Sizes:
    """The largest of each size among the files that have been added, by a column's name."""

    values: Counter[str] = field(default_factory=Counter)  # decoded, in one row
    readers: Counter[str] = field(default_factory=Counter)  # whatever the rows
    footer: int = 0  # parsed

    def add(self, file: pq.ParquetFile, schema: pa.Schema) -> None:
        self.footer = max(self.footer, parsed_footer_bytes(file))
        footer, first = file.metadata, 0
        groups = [g for g in map(footer.row_group, range(footer.num_row_groups)) if g.num_rows]
        for name, kind in zip(schema.names, schema.types, strict=True):
            if pa.types.is_primitive(kind) and not pa.types.is_null(kind):
                value, leaves = ceil_div(kind.bit_width, 8), 1
                sizes = [group.column(first).total_uncompressed_size for group in groups]
                pages = min(max(sizes, default=0), PAGE_BYTES)
            else:
                value, leaves, pages = _sampled(file, name), len(leaves_of(kind)), 0
                for group in groups:
                    chunks = [group.column(leaf) for leaf in range(first, first + leaves)]
                    sizes = [max(c.total_uncompressed_size, 8 * c.num_values) for c in chunks]
                    value = max(value, sum(sizes) // group.num_rows)
                    own = (min(chunk.total_uncompressed_size, PAGE_BYTES) for chunk in chunks)
                    pages = max(pages, sum(own))
            self.values[name] = max(self.values.get(name, 0), value)
            # A leaf's reader keeps a dictionary and a page, stored and decoded.
            self.readers[name] = max(self.readers.get(name, 0), 5 * pages + _READER_BYTES * leaves)
            first += leaves


def parsed_footer_bytes(file: pq.ParquetFile) -> int:
    return len(file.schema) * (_FIELD_BYTES + _CHUNK_BYTES * file.num_row_groups)


def _sampled(file: pq.ParquetFile, name: str) -> int:
    """The bytes of a first row. Stored sizes say nothing of text that a dictionary repeats."""
    for head in islice(file.iter_batches(64, columns=[name], use_threads=False), 1):
        column = head[name]
        coded = pa.types.is_dictionary(column.type)
        return (column.dictionary_decode() if coded else column).nbytes // max(1, len(head))
    return 8
