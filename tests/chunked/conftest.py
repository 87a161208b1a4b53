import sys
from dataclasses import replace

import pyarrow as pa
import pytest

from outcore.chunked.formats._open import open_dataset
from outcore.chunked.formats._options import TextOptions
from outcore.chunked.formats._stream import Stream
from tests.chunked import reading

READERS = ["arrow", "threads", "imitated cudf", pytest.param("cudf", marks=pytest.mark.gpu)]


@pytest.fixture(params=READERS)
def read(request, monkeypatch):
    """`read(a path or a stream, nbytes, **text options)` gives its columns, by each reader."""
    settings = {"arrow": {}, "threads": {"threads": 3}}.get(request.param, {"reader": "cudf"})
    if request.param == "cudf":
        pytest.importorskip("cudf")
    elif request.param == "imitated cudf":
        for name in "cudf", "pylibcudf", "rmm":
            monkeypatch.setitem(sys.modules, name, reading.CUDF)

    def columns(data, nbytes=64, **options):
        data = data if isinstance(data, Stream) else open_dataset(data, TextOptions.parse(options))
        data = replace(data, **settings) if isinstance(data, Stream) else data
        return pa.Table.from_batches(data.batches(nbytes), data.schema).to_pydict()

    yield columns
    sys.modules.pop("outcore.chunked.formats.cudf_reader", None)
