from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError, Table
from outcore.chunked.stores import table_order
from tests.flows.sorting.tables import events, plain
from tests.support import within


@pytest.mark.parametrize("descending", [False, True])
def test_searchsorted_matches_numpy(descending, one):
    random, sign = np.random.default_rng(0), -1 if descending else 1
    keys = random.choice([np.nan, 0.0, -0.0, *range(-20, 20), *[7] * 30], 100_000)
    result = flows.sort(keys, descending=descending, **within("1MiB", one))
    wanted = np.r_[np.arange(-22, 22, 0.5), np.nan, -np.inf]
    for side in ("left", "right"):
        expected = np.searchsorted(np.sort(sign * keys), sign * wanted, side)
        np.testing.assert_array_equal(result.searchsorted(wanted, side), expected)
    assert len(result.between(sign * 3, sign * 8)) == ((sign * keys >= 3) & (sign * keys < 8)).sum()


def test_a_search_reads_only_the_chunks_that_it_needs(one, tmp_path):
    keys = 2**63 + np.arange(100_000, dtype="uint64")
    store = Table.open(flows.sort(keys, tmp_path / "o.zarr", **within("1MiB", one)))
    chunks = list(tmp_path.glob("o.zarr/0/values/c/*"))
    for chunk in chunks:
        if int(chunk.name) != 50_001 // table_order(store).step:
            chunk.unlink()
    assert len(chunks) > 10
    assert store.searchsorted(2**63 + 50_001) == 50_001
    assert (
        store.between(2**63 + 50_001, 2**63 + 50_003)[0].to_pylist() == keys[50_001:50_003].tolist()
    )


def test_keys_of_text_times_and_several_columns(one, tmp_path):
    table, options = events(20_000), within("4MiB", one)
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=3000)
    flows.sort(path, tmp_path / "o.zarr", by="word,day:desc", **options)
    result = flows.open(tmp_path / "o.zarr")
    assert flows.info(result)["order"] == ["word:asc", "day:desc"]
    words, days = (result.to_arrow()[name].to_pylist() for name in ("word", "day"))
    assert result.searchsorted(["ab", "é", None]).tolist() == list(
        map(words.index, ["ab", "é", None])
    )
    start = list(zip(words, days, strict=True)).index(("a", date(1970, 1, 3)))
    found = result.between(("a", "1970-01-03"), "a\0")
    assert plain(found) == plain(result.to_arrow()[start : words.index("a\0")])
    assert len(result.between("b", "a")) == 0

    by_time = flows.sort(path, by="time", **options)
    expected = (table["time"].cast("int64").to_numpy() < 2000).sum()
    moment = datetime(1970, 1, 1, microsecond=2000, tzinfo=UTC)
    for key in (
        moment,
        pd.Timestamp(moment),
        np.datetime64(2, "ms"),
        moment.isoformat(),
        "1970-01-01 00:00:00.001999001",
    ):
        assert by_time.searchsorted(key) == expected
    for key in 2000, "soon", timedelta(1), b"b", (moment, 1):
        with pytest.raises(InputError, match="key"):
            by_time.searchsorted(key)


def test_only_a_sorted_store_can_be_searched(one, tmp_path):
    for result in (
        flows.sort([2, 1], argsort=True, **one),
        flows.sort([2], tmp_path / "o.csv", **one),
    ):
        with pytest.raises(InputError, match="records no order"):
            result.searchsorted(1)
    assert flows.sort(np.zeros(0), **one).searchsorted(1) == 0


def test_a_time_may_lie_between_two_dates(one):
    result = flows.sort(np.array(["NaT", "2020-01-02", "2020-01-01"], "datetime64[D]"), **one)
    found = result.between(datetime(2020, 1, 1, 12), "2020-01-02T12:00")
    assert found[0].to_pylist() == [date(2020, 1, 2)]
    assert result.searchsorted([pd.NaT, np.datetime64("2020-02"), "9999-01-01"]).tolist() == [
        2,
        2,
        2,
    ]
