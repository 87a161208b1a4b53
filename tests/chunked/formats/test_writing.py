"""Blocks that were encoded apart make one file, which other programs read."""

import json

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from fastcrc.crc32 import iscsi as crc32c

from outcore.chunked import Table
from outcore.chunked.columns import Categories
from outcore.chunked.formats import OutputOptions, TableFile, checksum
from outcore.chunked.formats.parquet import block_of
from outcore.chunked.formats.text import CsvStyle
from outcore.chunked.stores import write_table
from tests.chunked.kinds import FLAT, ONLY_ARROW, OPAQUE, PLAIN

KINDS = pa.table(PLAIN | FLAT | OPAQUE)


def written(path, table, codec=None, step=1, **more):
    """The blocks land in reverse, and their checksums must add up to the file's."""
    suffix = path.suffixes[0]
    format = OutputOptions(suffix, codec).file_format(table.schema, CsvStyle(), **more)
    file = TableFile(path, format)
    blocks = [format.encode(table[row : row + step]) for row in range(0, len(table), step)]
    places = [file.place_of(block, checksum(block.data)) for block in blocks]
    for place, block in zip(places[::-1], blocks[::-1], strict=True):
        place.write(block.data)
    assert file.close().checksum == crc32c(path.read_bytes())
    return path


@pytest.mark.parametrize("codec", [None, "zstd", "none"])
def test_parquet_is_what_pyarrow_would_write(codec, tmp_path):
    path = written(tmp_path / "t.parquet", pa.concat_tables([KINDS] * 6), codec)
    found = pq.ParquetFile(path, page_checksum_verification=True)
    assert found.num_row_groups == 18
    assert found.schema_arrow == KINDS.schema
    rows = [row for group in range(18) for row in found.read_row_group(group).to_pylist()]
    assert rows == KINDS.to_pylist() * 6
    assert found.metadata.row_group(17).column(0).statistics.max == 127
    if codec:
        assert found.metadata.row_group(0).column(0).compression[:2] in ("ZS", "UN")


def test_duckdb_and_polars_read_and_skip_its_row_groups(tmp_path):
    table = pa.table({"s": [{"a": 1, "b": 2}] * 9000, "k": np.arange(9000), "t": ["x"] * 9000})
    path = written(tmp_path / "t.parquet", table, step=500, sorted_by=[("k", False)])
    assert duckdb.sql(f"select k from '{path}' where k = 7777").fetchall() == [(7777,)]
    assert pl.read_parquet(path).to_dicts() == table.to_pylist()
    assert pq.read_metadata(path).row_group(3).sorting_columns == (pq.SortingColumn(2),)


def test_a_file_from_another_encoder_is_spliced_in(tmp_path):
    table, sink = pa.table({"k": np.arange(100)}), pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=30, write_page_index=True)
    file = TableFile(tmp_path / "t", OutputOptions(".parquet").file_format(table.schema, None))
    for block in [block_of(sink.getvalue())] * 2:
        file.place_of(block, 0).write(block.data)
    assert pl.read_parquet(file.close().path)["k"].to_list() == [*range(100)] * 2


@pytest.mark.parametrize("codec", [None, "lz4"])
@pytest.mark.parametrize("rows", [0, 3])
def test_arrow_holds_every_type(codec, rows, read, tmp_path):
    table = pa.table(PLAIN | FLAT | OPAQUE | ONLY_ARROW)[:rows]
    known = Categories.of(FLAT["category"].type).including(pa.array(["a", "z", "b"]))
    path = written(tmp_path / "t.arrow", table, codec, 2, categories={"category": known})
    found = pa.ipc.open_file(path).read_all()
    assert found.to_pydict() == read(path) == table.to_pydict()
    assert found.drop_columns("coded").schema == table.drop_columns("coded").schema
    assert pa.ipc.open_stream(path.read_bytes()[8:]).read_all() == found


def test_a_store_holds_every_type(tmp_path):
    table = pa.table(PLAIN | FLAT | OPAQUE | ONLY_ARROW)
    write_table(tmp_path, table.schema, [*table.to_batches(), *table[1:].to_batches(1)])
    store, rows = Table.open(tmp_path), table.to_pylist()
    assert store.schema == table.schema
    for nbytes in 1, 1 << 20:
        found = pa.Table.from_batches(store.batches(nbytes))
        found.validate(full=True)
        assert found.to_pylist() == rows + rows[1:]


def test_json_lines_are_json(tmp_path):
    path = written(tmp_path / "t.jsonl.gz", KINDS, "gzip", 2)
    lines = pa.input_stream(path).read().decode().split("\n")
    found = pa.Table.from_pylist([json.loads(line) | {"uint64": 0} for line in lines[:-1]])
    for name in "int8", "a.b", "bool", "text", "category", "list", "deep", "long", "struct":
        assert found[name].to_pylist() == KINDS[name].to_pylist()
    assert '"uint64":18446744073709551615,"float32":0.1,"a.b":2.0' in lines[0]
    assert found["binary"].to_pylist() == ["ff00", None, ""]
    assert found["uuid"][0].as_py() == "00000000-0000-0000-0000-000000000007"
    assert found["decimal"].to_pylist() == ["1.50", None, "-0.01"]
    assert found["map"][0].as_py()[0] == {"key": "a", "value": "2024-02-29 01:02:03.004000"}


@pytest.mark.parametrize(("name", "codec"), [("t.csv", None), ("t.csv.zst", "zstd")])
def test_csv_does_not_depend_on_where_blocks_end(name, codec, tmp_path):
    table = pa.table({"a": [None, 1, None, None], "b": [None, [1, None], None, None]})
    for step in 1, 2, 4:
        text = pa.input_stream(written(tmp_path / name, table, codec, step)).read()
        assert text == b'"a","b"\n,\n1,"[1,null]"\n,\n"",\n'
