"""Which rows and columns a sort keeps, and the types that come along, against pandas."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

ROWS = 12_000


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("log") / "log.parquet"
    users = [f"user {n}" for n in random.zipf(1.2, ROWS) % 3000]
    table = pa.table({"user": users, "time": random.integers(0, 50, ROWS), "row": range(ROWS)})
    pq.write_table(table, path, row_group_size=1000)
    order = [("user", "ascending"), ("time", "descending")]
    return path, table, table.sort_by(order).to_pandas()


@pytest.mark.parametrize(
    ("distinct_on", "limit"),
    [("user", None), ("time,user", 9), ("user", 1500), (None, 0), (None, 70), (None, 9000)],
)
def test_distinct_on_and_limit(distinct_on, limit, log, anywhere, tmp_path):
    path, _, expected = log
    options = {"distinct_on": distinct_on, "limit": limit, **within("2MiB", anywhere)}
    flows.sort(path, tmp_path / "o.parquet", by="user,time:desc", columns="row", **options)
    expected = expected.drop_duplicates(distinct_on.split(",")) if distinct_on else expected
    assert pq.read_table(tmp_path / "o.parquet").to_pydict() == {"row": list(expected.row[:limit])}


def test_the_first_counts_and_the_first_row_numbers(log, one, tmp_path):
    path, table, expected = log
    found = flows.sort(path, by="user", unique=True, limit=40, **within("2MiB", one)).to_pandas()
    assert dict(found.values) == expected.groupby("user").size()[:40].to_dict()
    csv.write_csv(table, path := tmp_path / "log.csv")
    found = flows.sort(path, by="user,time:desc", argsort=True, limit=99, **within("2MiB", one))
    assert found.to_numpy().tolist() == list(expected.row[:99])


def test_rows_that_fit_are_never_written_to_scratch(log, one, monkeypatch):
    if one["device"] == "cpu":  # where the worker is in this process
        monkeypatch.setattr("outcore.flows.sorting.tables._blocks.BlockFiles.store", None)
    for options in within("64MiB", one), {"limit": 500, **within("2MiB", one)}:
        found = flows.sort(log[0], by="user,time:desc", **options).to_arrow()["row"]
        assert found.to_pylist() == list(log[2].row[: options.get("limit")])


@pytest.mark.parametrize(
    ("columns", "recorded"),
    [(None, [(0, False), (1, True)]), ("row,user", [(1, False)]), ("time", [])],
)
def test_parquet_records_the_keys_that_it_has(columns, recorded, log, one, tmp_path):
    flows.sort(log[0], tmp_path / "o.parquet", by="user,time:desc", columns=columns, **one)
    found = pq.read_metadata(tmp_path / "o.parquet").row_group(0).sorting_columns
    assert list(found) == [pq.SortingColumn(*each, nulls_first=False) for each in recorded]


@pytest.mark.parametrize("out", ["o.arrow", "o.zarr"])
def test_any_type_comes_along(out, one, tmp_path):
    numbers = np.random.default_rng(0).permutation(6000).tolist()

    def column(cell, kind=None):
        return pa.array([cell(n) if n % 11 else None for n in numbers], kind)

    table = pa.table(
        {
            "key": pa.array([uuid.UUID(int=n << 100).bytes for n in numbers], pa.uuid()),
            "list": column(lambda n: [[str(n)] * (n % 3)] * (n % 4)),
            "struct": column(lambda n: {"n": n, "bytes": bytes(n % 5)}),
            "map": column(lambda n: [("k", n)], pa.map_(pa.string(), pa.int16())),
            "pair": column(lambda n: [n, -n], pa.list_(pa.float32(), 2)),
            "view": column(str, pa.string_view()),
            "views": column(lambda n: [str(n)], pa.list_(pa.string_view())),
            "tags": column(lambda n: [str(n % 3)], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
            "none": pa.nulls(len(numbers)),
        }
    )
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table, 500)
    result = flows.sort(tmp_path / "t.arrow", tmp_path / out, by="key", **within("2MiB", one))
    assert result.report.facts["runs"] > 1
    views = ["view", "views"]  # which are read as plain text
    assert result.to_arrow().drop(views).schema == table.drop(views).schema
    assert result.to_arrow().to_pylist() == sorted(table.to_pylist(), key=lambda row: row["key"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"by": "tags"}, "'tags' holds list.*no order"),
        ({"by": "a", "columns": "c"}, "--columns: .* no column 'c'"),
        ({"by": "a,b", "distinct_on": "b"}, "Start --by with 'b'"),
        ({"by": "a", "distinct_on": "a", "unique": True}, "one of them"),
        ({"by": "a", "columns": "b", "argsort": True}, "one of them"),
        ({"by": "a", "limit": -1}, "--limit -1 will not do"),
    ],
)
def test_what_is_refused_before_any_work(keywords, message):
    with pytest.raises(InputError, match=message):
        flows.sort(pa.table({"a": [1], "b": [2], "tags": [[3]]}), device="cpu", **keywords)


def test_a_batch_flows_default_columns_do_not_cut_a_sort(log, one, tmp_path):
    step = f"run = 'sort'\ninput = '{log[0]}'\nout = 'o.parquet'\nby = 'row'\nlimit = 2"
    (tmp_path / "flow.toml").write_text(f"[defaults]\ncolumns = 'row'\n[steps.a]\n{step}")
    assert flows.run(tmp_path / "flow.toml", **one).ok
    assert pq.read_table(tmp_path / "o.parquet") == log[1][:2]
