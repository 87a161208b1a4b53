"""`--where` keeps the rows that SQL would, whatever the input's format."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError, Table
from outcore.chunked.formats import TextOptions, as_declared, open_dataset
from outcore.chunked.stores import write_table
from tests.chunked.kinds import ONLY_ARROW, OPAQUE
from tests.chunked.reading import text

TABLE = pa.table(
    {
        "n": range(8),
        "small": pa.array([-128, -1, 0, None, 2, 3, 9, 127], pa.int8()),
        "big": [2**60 + n for n in range(8)],
        "x": [0.5, None, 2.0, 2.0, -1.0, 10.0, 9.0, 1e30],
        "the kind": ["a", "b", None, "it's", "a and b", "10", "9", "a"],
        "day": [dt.date(2024, 1, 1 + n) for n in range(8)],
        "price": [Decimal(n) / 4 for n in range(8)],
    }
)
CONDITIONS = [
    "small > 2.5",
    "small <= -128",
    "small < 1000",
    "small != 2.5",
    "small is null",
    f"big = {2**60 + 3}",
    "x >= 9",
    "x <> 2",
    "X IS NOT NULL",
    "\"the kind\" = 'it''s'",
    "\"the kind\" < 'a'",
    "day > '2024-01-06'",
    "price >= 0.751",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("where")
    pq.write_table(TABLE, folder / "t.parquet", row_group_size=2)
    pyarrow.csv.write_csv(TABLE, folder / "t.csv")
    pyarrow.feather.write_feather(TABLE, folder / "t.arrow", chunksize=3)
    duckdb.from_arrow(TABLE).query("t", f"copy t to '{folder}/t.jsonl'")
    write_table(folder / "t.zarr", TABLE.schema, TABLE.to_batches())
    return folder


def filtered(path, where, **more):
    options = TextOptions.parse({"where": where, **more})
    return as_declared(path.name, open_dataset(path, options), options)


def numbers(stream):
    return [n for batch in stream.select(["n"]).batches(1 << 16) for n in batch["n"].to_pylist()]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.arrow", "t.jsonl", "t.zarr"])
def test_conditions_are_sqls(name, folder):
    rows = duckdb.from_arrow(TABLE)
    for where in [*([each] for each in CONDITIONS), ["x > 0", "small < 9"]]:
        expected = [n for (n,) in rows.filter(" and ".join(where))["n"].fetchall()]
        assert numbers(filtered(folder / name, where)) == expected, where
    either = (pc.field("small") < 0) | pc.field("the kind").isin(["9"])
    assert numbers(filtered(folder / name, either)) == [0, 1, 6]


def test_row_groups_and_folders_are_skipped(folder, tmp_path):
    for where in "n >= 5", pc.field("n") >= 5, "day > 2024-01-05":
        assert filtered(folder / "t.parquet", where).parts[0].groups == [2, 3]
    pq.write_to_dataset(TABLE, tmp_path / "hive", partition_cols=["small"])
    stream = filtered(tmp_path / "hive", "small = 9")
    assert (sum(part.rows for part in stream.parts), numbers(stream)) == (1, [6])


def test_times_in_text_are_compared_as_times(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(
        "n,plain,zoned,local\n"
        "0,2024-01-01 09:00:00,2024-01-01T11:00:00+02:00,12/25/2023\n"
        "1,2024-01-01 11:00:00.123456789,2024-01-01T06:00:00-05:00,01/02/2024\n"
        "2,,,\n"
    )
    for name in "plain", "zoned":
        for value in "2024-01-01T10:00", "'2024-01-01T10:00:00Z'":
            assert numbers(filtered(path, f"{name} > {value}")) == [1]
        assert numbers(filtered(path, f"{name} = 2024-01-01T09:00")) == [0]
        assert numbers(filtered(path, f"{name} != '2024-01-01T09:00'")) == [1]
    for where in "local >= 2024-01-01", "local = 2023-12-25":
        with pytest.raises(InputError, match="'12/25/2023' in column 'local'"):
            numbers(filtered(path, where))
    assert numbers(filtered(path, "local = 12/25/2023")) == [0]
    with pytest.raises(InputError, match="not in order as text"):
        filtered(path, "local >= 01/01/2024")
    assert numbers(filtered(path, "local >= 2024-01-01", types="local=date32:%m/%d/%Y")) == [1]
    assert numbers(filtered(path, "plain < '2024-01-01T10:00'", types="plain=string")) == [0, 1]


def test_booleans_in_text_match_in_any_letter_case(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("n,paid\n0,True\n1,FALSE\n2,true\n3,\n")
    assert numbers(filtered(path, "paid = true")) == [0, 2]
    assert numbers(filtered(path, "paid != True")) == [1]
    assert numbers(filtered(path, "paid = 'true'")) == [2]


def test_statistics_never_hide_a_row(tmp_path):
    table = pa.table({"n": [0, 1], "x": [5, np.nan], "t": ["10", "9"], "u": [-9, 1]})
    pq.write_table(table, path := tmp_path / "t.parquet")
    assert numbers(filtered(path, "x != 5")) == numbers(filtered(path, pc.field("x") != 5)) == [1]
    assert numbers(filtered(path, "t > 9")) == [0]  # a bare number is a number
    assert numbers(filtered(path, "u is null", na_values="-9")) == [0]


def test_nan_equals_nan_as_in_sql(tmp_path):
    table = pa.table({"n": range(6), "x": [1, np.nan, None, np.inf, np.nan, np.nan]})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=2)
    pyarrow.csv.write_csv(table, tmp_path / "t.csv")
    for where in "x = 'nan'", "x != 'NaN'":
        expected = [n for (n,) in duckdb.from_arrow(table).filter(where)["n"].fetchall()]
        for path in tmp_path.iterdir():
            assert numbers(filtered(path, where.replace("'", ""))) == expected
    with pytest.raises(InputError, match="cannot be compared"):
        filtered(tmp_path / "t.parquet", "x < nan")


@pytest.mark.parametrize("kind", [pa.binary(), pa.binary(2)])
def test_bytes_are_hexadecimal(kind, tmp_path):
    table = pa.table({"n": range(4), "hash": pa.array([b"\x9f\0", b"ok", None, b"\0\x10"], kind)})
    pq.write_table(table, path := tmp_path / "t.parquet")
    assert numbers(filtered(path, "hash = 9F00")) == [0]
    assert numbers(filtered(path, "hash > '0010'")) == [0, 1]
    with pytest.raises(InputError, match="hexadecimal"):
        filtered(path, "hash = ok")


def test_any_type_passes_through(tmp_path):
    table = pa.table(OPAQUE | ONLY_ARROW | {"n": range(3)})
    pyarrow.feather.write_feather(table, path := tmp_path / "t.arrow")
    found = pa.Table.from_batches(filtered(path, "n > 0").batches(1 << 20))
    assert (found.schema, found.to_pylist()) == (table.schema, table.to_pylist()[1:])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("n", "COL OP VALUE"),
        ("n > 1 and x < 2", "Repeat --where"),
        ("the kind = a or b", "Repeat --where"),
        ("x = null", "x is null"),
        ("nope = 1", "no column 'nope'"),
        ("n > soon", "holds int64, which cannot be compared with 'soon'"),
        ("day = 5 May", "holds date32"),
        (pc.field("nope") > 1, "nope"),
        (pc.field("n") + 1, "will not do"),
        (7, "COL OP VALUE"),
    ],
)
def test_a_bad_condition_is_refused_on_opening(where, message, folder):
    with pytest.raises(InputError, match=message):
        filtered(folder / "t.parquet", where)


def test_every_kind_of_flow_sees_only_those_rows(one, tmp_path):
    path = text(tmp_path, "a;b;w;tag\n1;2;1,50;x\n2;3;NA;y\n3;1;10;x\n4;1;9,5;x\n")
    kept = flows.export(path, tmp_path / "o.csv", where="w > 2", **one)
    assert kept.path.read_text() == '"a","b","w","tag"\n3,1,10,"x"\n4,1,9.5,"x"\n'
    ordered = flows.sort(path, by="w", where=["tag = x", "a != 3"], **one)
    assert ordered.to_arrow()["w"].to_pylist() == [1.5, 9.5]
    matrix = flows.cov(path, columns="a,b", where="w is not null", **one).to_numpy()
    np.testing.assert_allclose(matrix, np.cov([[1, 3, 4], [2, 1, 1]]))
    graph = flows.import_graph(path, tmp_path / "g.zarr", where="tag = y", **one)
    assert (graph.edges, flows.update(graph, insert=path, where="a > 2", **one).edges) == (1, 3)
    assert Table.open(flows.export(ordered, tmp_path / "o.zarr", where="a > 9", **one)).rows == 0
    words = text(tmp_path, "ann,bob\nbob,cy\ncy,ann\n", "words.csv")  # its first row is an edge
    with pytest.raises(InputError, match="no column 'ann'"):
        flows.import_graph(words, where="ann = bob", **one)
    with pytest.raises(InputError, match="--where is for tables"):
        flows.cov(np.eye(3), where="0 > 1", **one)


@pytest.mark.parametrize(
    ("kind", "day"), [(pa.timestamp("s", "UTC"), "1970-01-01T"), (pa.time32("s"), "")]
)
def test_a_time_may_have_more_decimals_than_its_column(kind, day, one):
    table = pa.table({"time": pa.array([0, 1, 2, None], kind), "row": range(4)})
    cases = [(">=", "01.000", [1, 2]), (">=", "01.5", [2]), ("<", "01.5", [0, 1])]
    for operator, seconds, rows in [*cases, ("=", "01.5", []), ("!=", "01.5", [0, 1, 2])]:
        found = flows.sort(table, by="row", where=f"time {operator} {day}00:00:{seconds}", **one)
        assert found.to_arrow()["row"].to_pylist() == rows
