"""Parquet of uncompressed numbers, whose pages we make ourselves, as three libraries read it."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore.chunked.formats.parquet import ParquetFormat


def numbers(rows):
    random = np.random.default_rng(0)
    columns = {
        kind: random.integers(np.iinfo(kind).min, np.iinfo(kind).max, rows, kind, endpoint=True)
        for kind in ("int32", "uint32", "int64", "uint64")
    }
    columns |= {kind: random.standard_normal(rows, kind) for kind in ("float32", "float64")}
    table = pa.table(columns)
    return table.cast(table.schema.set(2, pa.field("int64", pa.int64(), nullable=False)))


def statistics(file):
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return [
        (group.num_rows, own.min, own.max, own.null_count, own.num_values)
        for group in groups
        for own in (group.column(n).statistics for n in range(group.num_columns))
    ]


@pytest.mark.parametrize("rows", [1 << 16, (1 << 20) + 1])
@pytest.mark.parametrize("odd", [None, "nan", "null"])
def test_values_statistics_and_checksums_are_pyarrows(rows, odd, tmp_path):
    table, path = numbers(rows + 3)[3:], tmp_path / "t.parquet"
    if odd:
        values = np.r_[np.nan, table["float64"].to_numpy()[1:]]
        table = table.set_column(5, "float64", pa.array(values, from_pandas=odd == "null"))
    path.write_bytes(ParquetFormat(table.schema, "none", (("int32", True),)).file_of(table))
    pq.write_table(table, theirs := tmp_path / "theirs.parquet", 1 << 20)

    file = pq.ParquetFile(path, page_checksum_verification=True)
    assert file.schema_arrow == table.schema
    assert statistics(file) == statistics(pq.ParquetFile(theirs))
    assert file.metadata.row_group(0).sorting_columns[0].descending
    for found in file.read(), pl.read_parquet(path), duckdb.sql(f"FROM '{path}'"):
        for column, expected in zip(pa.table(found).columns, table.columns, strict=True):
            np.testing.assert_array_equal(column.to_numpy(), expected.to_numpy())


def test_a_damaged_page_fails_its_checksum():
    table = numbers(1 << 16)
    content = bytearray(ParquetFormat(table.schema).file_of(table))
    content[1000] ^= 1
    with pytest.raises(OSError, match="checksum"):
        pq.read_table(pa.BufferReader(content), page_checksum_verification=True)
