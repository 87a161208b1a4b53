"""JSON Lines and Arrow IPC, as other programs write them."""

import gzip
import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather as feather
import pytest

from outcore.chunked import InputError
from outcore.chunked.formats import open_dataset
from outcore.chunked.formats.ipc import _reader
from outcore.chunked.formats.text import _json_lines
from tests.chunked.reading import text


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(_json_lines, "_BLOCK_BYTES", 16)
    monkeypatch.setattr(_json_lines, "_SEGMENT_BYTES", 64)
    monkeypatch.setattr(_reader, "_SEGMENT_BYTES", 256)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_members_may_come_late_and_are_never_altered(read, tmp_path):
    first = {"n": 1, "day": "2024-01-31", "id": 7, "s": {"xs": []}}
    last = {"n": 0.5, "id": 2**64 - 1, "s": {"xs": [math.inf], "t": "NaN"}}
    text(tmp_path, "\ufeff" + lines(first, first).replace("\n", "\r\n") + "\n", "0.jsonl")
    text(tmp_path, gzip.compress(lines(last | {"new": True}).rstrip().encode()), "1.jsonl.gz")
    assert read(tmp_path) == {
        "n": [1, 1, 0.5],
        "day": ["2024-01-31", "2024-01-31", None],
        "id": [7, 7, 2**64 - 1],
        "s": [{"xs": [], "t": None}, {"xs": [], "t": None}, last["s"]],
        "new": [None, None, True],
    }
    assert read(open_dataset(tmp_path).select(["new"])) == {"new": [None, None, True]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines({"a": 1}, {"a": 2}, {"a": 3}) + '{"a": }\n', "line 4 cannot be read"),
        (lines({"a": 1, "filler": 0}, {"a": "x", "filler": 0}), "line 2.* one type"),
        (lines({"a": 2**60 + 1}, {"a": 0.5, "filler": 0}), "a float would round"),
        (lines({"a": 1}, {"a": 2**70}), "line 2.* more than 64 bits"),
        (lines({"a": "\ud83d"}), "surrogate pair"),
        ('[{"a": 1}, {"a": 2}]', "starts a JSON array"),
        ('{\n  "a": 1,\n  "b": 2,\n  "c": 3\n}', "one object on each line"),
        (b'{"a": "\xe9"}\n', "--encoding"),
        ("\n", "no rows"),
    ],
)
def test_what_is_not_json_lines_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_dataset(text(tmp_path, content, "t.json"))


@pytest.mark.parametrize("form", ["one batch", "compressed", "stream"])
def test_arrow_is_cut_and_resumed_anywhere(form, read, tmp_path):
    table, path = pa.table({"n": np.arange(200), "t": list("ab") * 100}), tmp_path / "t"
    if form == "stream":
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write_table(table, 30)
    else:
        codec, rows = ("zstd", 7) if form == "compressed" else ("uncompressed", 200)
        feather.write_feather(table, path, codec, chunksize=rows)
    assert read(path) == table.to_pydict()
    stream = open_dataset(path)
    assert (len(stream.pieces(500)) > 3) == (form != "stream")
    mark, batch = list(stream.marked(64))[21]
    assert next(stream.marked(64, mark))[1] == batch
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be read as Arrow IPC"):
        read(path)


def test_a_range_index_of_pandas_labels_its_rows(read, tmp_path):
    frame = pd.DataFrame({"a": range(99)}, index=pd.RangeIndex(5, 203, 2, name="at"))
    feather.write_feather(frame, tmp_path / "t.feather", "uncompressed")
    assert read(tmp_path / "t.feather") == frame.reset_index().to_dict("list")
