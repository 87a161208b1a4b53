"""A sort that cuDF takes part in gives just what one without it gives."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from tests.flows.sorting.tables import events, plain

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    pytest.importorskip("pylibcudf")
    table = events(200_000).drop(["kind", "price"])
    lists = pa.ListArray.from_arrays(np.arange(len(table) + 1) // 2, table["word"].chunk(0))
    pairs = pa.StructArray.from_arrays([lists, table["flag"].chunk(0)], ["words", "flag"])
    table = table.append_column("nested", pairs)
    pq.write_table(table, path := tmp_path_factory.mktemp("in") / "t.parquet", 30_000)
    return pq.read_table(path), path


@pytest.mark.parametrize("by", ["word:desc,value", "value:desc,flag,url", "group:desc,time,day"])
@pytest.mark.parametrize("memory", ["64MiB", "2GiB"])
def test_the_card_and_the_cores_write_one_file(by, memory, saved, one, tmp_path):
    if one["device"] == "cpu":
        pytest.skip("cuDF needs a GPU")
    table, path = saved
    options = {"by": by, "reader": "cudf", "memory": memory, "gpu_memory": "1GiB", **one}
    result = flows.sort(path, tmp_path / "o.parquet", **options)
    assert 64 << 20 < result.report.planned_gpu_bytes <= 1 << 30
    keys = [key.partition(":") for key in by.split(",")]
    expected = table.sort_by([(n, "descending" if down else "ascending") for n, down, _ in keys])
    file = pq.ParquetFile(result.path, page_checksum_verification=True)
    assert plain(file.read()) == plain(expected)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    assert {len(group.sorting_columns) for group in groups} == {len(keys)}
