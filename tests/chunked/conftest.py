from dataclasses import replace

import pyarrow as pa
import pytest

from outcore.chunked.formats._open import open_dataset
from outcore.chunked.formats._options import TextOptions
from outcore.chunked.formats._stream import Stream


@pytest.fixture(params=["one thread", "threads", "pieces"])
def read(request):
    """`read(a path or a stream, nbytes, **text options)` gives its columns, in each way."""

    def columns(data, nbytes=64, **options):
        data = data if isinstance(data, Stream) else open_dataset(data, TextOptions.parse(options))
        pieces = [data]
        if isinstance(data, Stream) and request.param == "threads":
            pieces = [replace(data, threads=3)]
        elif isinstance(data, Stream) and request.param == "pieces":
            pieces = data.pieces(max(16, data.nbytes // 5))
        batches = [batch for piece in pieces for batch in piece.batches(nbytes)]
        return pa.Table.from_batches(batches, data.schema).to_pydict()

    return columns
