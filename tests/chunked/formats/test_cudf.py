"""cuDF gives just what PyArrow gives, inside its memory. The tests of the card need the library."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore.chunked import BudgetError, InputError
from outcore.chunked.formats import (
    OutputOptions,
    TableFile,
    TextOptions,
    as_declared,
    decoded_on_card,
    exact_on_card,
    open_dataset,
)
from outcore.chunked.formats.parquet import ParquetFormat, block_of, pages_are_sound
from tests.chunked.kinds import FLAT, OPAQUE, PLAIN

NESTED = {name: OPAQUE[name] for name in ("list", "deep", "long")}
NESTED["struct"] = pa.array([None, {"x": 1.5, "tags": ["a"]}, {"x": None, "tags": None}])
REQUIRED = pa.field("id", pa.uint32(), False), pa.array([1, 2, 2**31], pa.uint32())
TABLE = pa.table(PLAIN | NESTED).append_column(*REQUIRED)
STAGING = np.empty(1 << 16, "uint8")
LARGE = pa.table({"k": np.arange(2_000_000), "t": np.arange(2_000_000) % 7})


@pytest.fixture
def Card():
    pytest.importorskip("pylibcudf")
    from outcore.chunked.formats.cudf_reader import Card

    return Card


def loaded(card, stream, nbytes=1 << 20):
    tables = [card.to_arrow(table, stream.schema, STAGING) for table in card.tables(stream, nbytes)]
    return pa.Table.from_batches(tables)


def damaged(path):
    pq.write_table(LARGE[:9000], path, write_page_checksum=True, data_page_size=4096)
    assert pages_are_sound(path, pq.read_metadata(path), [0], [0, 1])
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(0).total_compressed_size - 9] ^= 1
    path.write_bytes(content)
    return path


def test_which_tables_are_for_the_card(tmp_path):
    assert exact_on_card(TABLE.schema)
    others = FLAT | {name: OPAQUE[name] for name in OPAQUE if name not in ("list", "deep", "long")}
    assert not any(exact_on_card(pa.table({"x": each}).schema) for each in others.values())
    pq.write_table(TABLE, tmp_path / "t.parquet")
    stream, where = open_dataset(tmp_path / "t.parquet"), TextOptions.parse({"where": "id > 1"})
    assert decoded_on_card(stream)
    assert not decoded_on_card(as_declared("t", stream, where))


def test_pages_are_checked_for_cudf(tmp_path):
    footer = pq.read_metadata(path := damaged(tmp_path / "t.parquet"))
    assert not pages_are_sound(path, footer, [0], [0])
    assert pages_are_sound(path, footer, [0], [1])


def test_a_file_gains_checksums_and_its_order():
    table = pa.concat_tables([TABLE] * 300)
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=500, max_rows_per_page=100)
    format = ParquetFormat(table.schema, sorted_by=(("id", True),))
    content = bytearray(format.completed(np.frombuffer(sink.getvalue(), "uint8")))
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    assert file.read() == table
    last = file.metadata.num_columns - 1
    assert file.metadata.row_group(1).sorting_columns == (pq.SortingColumn(last, True),)
    chunk = file.metadata.row_group(1).column(last)
    content[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(pa.BufferReader(content), page_checksum_verification=True)


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip"])
def test_the_card_decodes_what_pyarrow_does(Card, codec, tmp_path, monkeypatch):
    pq.write_table(TABLE, path := tmp_path / "t[1].parquet", row_group_size=2, compression=codec)
    stream = open_dataset(path).select(TABLE.column_names[::-1])
    with Card(256 << 20) as card:
        uploaded = pa.table(card.to_arrow(card.from_arrow(TABLE[1:]), TABLE.schema, STAGING))
        monkeypatch.delattr(Card, "from_arrow")  # so that nothing is left to PyArrow
        assert loaded(card, stream) == TABLE.select(stream.schema.names)
    assert uploaded == TABLE[1:]


@pytest.mark.gpu
def test_pyarrow_decodes_the_rest_and_names_damage(Card, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    pq.write_table(pa.table({"a": pa.array([1], pa.int8())}), folder / "0.parquet")
    pq.write_table(pa.table({"a": [2], "b": ["x"]}), folder / "1.parquet")
    (tmp_path / "t.csv").write_text("a,b\n1,\n2,x\n")
    with Card(256 << 20) as card:
        for path in folder, tmp_path / "t.csv":
            assert loaded(card, open_dataset(path)).to_pydict() == {"a": [1, 2], "b": [None, "x"]}
        with pytest.raises(InputError, match="CRC"):
            loaded(card, open_dataset(damaged(tmp_path / "t.parquet")))


@pytest.mark.gpu
def test_a_large_row_group_comes_in_chunks_and_the_pool_is_a_limit(Card, tmp_path):
    pq.write_table(LARGE, tmp_path / "t.parquet", row_group_size=len(LARGE))
    stream = open_dataset(tmp_path / "t.parquet")
    with Card(256 << 20) as card:
        found = loaded(card, stream, 4 << 20)
    assert found == LARGE
    assert found["k"].num_chunks > 4
    with pytest.raises(BudgetError, match="--gpu-memory"), Card(8 << 20) as card:
        loaded(card, stream, 1 << 30)


@pytest.mark.gpu
def test_row_groups_of_the_card_and_of_the_cores_share_a_file(Card, tmp_path):
    format = OutputOptions(".parquet").file_format(TABLE.schema, None)
    with Card(256 << 20) as card:
        ours = block_of(card.to_parquet(card.from_arrow(TABLE), format, TABLE))
    file = TableFile(tmp_path / "t.parquet", format)
    for block in ours, format.encode(TABLE), ours:
        file.place_of(block, 0).write(block.data)
    assert pq.read_table(file.close().path) == pa.concat_tables([TABLE] * 3)
