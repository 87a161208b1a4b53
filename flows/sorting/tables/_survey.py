"""What must be known of some columns before the sort, and so takes a pass over just those.

That is a dictionary's categories, the reading of a key of text whose first cells leave it open, and
the number of rows in each piece, where rows are to be numbered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked.columns import Categories, places_in
from ....chunked.formats import Stream, in_order
from ....clusters.executor import Workspace
from ._pieces import starting_again
from ._plan import TableSortPlan
from ._text_keys import KeyReading, TextKey, find_reading


class Survey(NamedTuple):
    categories: dict[str, Categories | None]
    readings: dict[str, KeyReading]
    rows: list[int]  # of each piece


def survey(
    data: Stream,
    dictionaries: Sequence[str],
    keys: Sequence[TextKey],
    pieces: Sequence[Stream],
    plan: TableSortPlan,
    space: Workspace,
) -> Survey:
    def batches(stream: Stream, names: Sequence[str], threads: int) -> Iterator[pa.RecordBatch]:
        stream = replace(stream.select(names), threads=threads)
        for batch in stream.batches(threads * plan.decode_bytes):
            space.progress(0)
            yield batch

    def reading_of(key: TextKey) -> KeyReading:
        return find_reading(key, lambda: (b[0] for b in batches(data, [key.name], plan.threads)))

    def rows_of(piece: Stream) -> int:
        return sum(map(len, batches(piece, data.schema.names[:1], 1)))

    with starting_again():
        categories = {name: Categories.of(data.schema.field(name).type) for name in dictionaries}
        for batch in batches(data, dictionaries, plan.threads) if dictionaries else ():
            for name, found in categories.items():
                categories[name] = found and found.including(batch[name].dictionary)
        readings = {key.name: reading_of(key) for key in keys}
        return Survey(categories, readings, list(in_order(rows_of, pieces, plan.threads)))


def ranks_among(categories: Categories, values: pa.Array) -> pa.Array:
    """Each value's place in an ordered category. Null comes out as null."""
    places = places_in(values.cast(categories.type), categories.values).astype(np.int32)
    known = pa.py_buffer(np.packbits(places >= 0, bitorder="little"))
    return pa.Array.from_buffers(pa.int32(), len(places), [known, pa.py_buffer(places)])
