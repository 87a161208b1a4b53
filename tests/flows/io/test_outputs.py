"""Tables written by several threads and workers, and the options that say how."""

import os

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError, OutputError
from outcore.flows.core import _write_plan
from tests.chunked.kinds import FLAT, ONLY_ARROW, OPAQUE, PLAIN

ROWS = np.arange(60_000)
EVENTS = pa.table({"n": ROWS, "day": ROWS % 3, "url": [f"page/{n % 977}" for n in ROWS]})


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_write_plan, "_GOOD_BATCH", 1 << 16)
    monkeypatch.setattr(_write_plan, "_BATCH_BYTES", 1 << 16)
    monkeypatch.setattr(_write_plan, "_GROUP_BYTES", 1 << 16)
    monkeypatch.setattr(_write_plan, "_WORTH_JOINING", 1 << 16)


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.jsonl.zst", "t.arrow"])
def test_one_file_from_several_workers(name, three, small_batches, tmp_path):
    result = flows.export(EVENTS, tmp_path / name, **three)
    assert result.report.units > 4
    found = pl.read_ipc(result.path) if name == "t.arrow" else duckdb.sql(f"from '{result.path}'")
    assert pa.table(found).cast(EVENTS.schema) == result.to_arrow() == EVENTS
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("name", ["t.zarr", "t.parquet", "t.arrow", "t.jsonl", "t.csv"])
def test_any_type_comes_along(name, one, tmp_path):
    table = pa.table(PLAIN | FLAT | OPAQUE)
    found = flows.export(table, tmp_path / name, **one).to_arrow()
    kept = [*PLAIN, *FLAT] if name in ("t.jsonl", "t.csv") else table.column_names
    assert found.select(kept).schema == table.select(kept).schema
    assert found.select(kept).to_pydict() == table.select(kept).to_pydict()
    assert found["list"][0].as_py() == ("[1,null]" if name == "t.csv" else [1, None])


def test_nested_files_of_duckdb_and_polars(one, tmp_path):
    query = (
        "select uuid() id, [n, null] xs, {'a': n, 'b': [{'c': 'x'}]} s, map {'k': n} m, "
        "'\\xAA'::blob b, interval 1 day i, '{}'::json j from range(5) t(n)"
    )
    duckdb.sql(query).to_parquet(str(tmp_path / "duck.parquet"))
    frame = pl.DataFrame({"xs": [["a"], None], "s": [{"a": b"x"}, None], "e": ["b", "a"]})
    frame.cast({"e": pl.Enum(["b", "a"])}).write_ipc(tmp_path / "polars.arrow")
    result = flows.export(tmp_path / "duck.parquet", tmp_path / "a.parquet", **one)
    assert pq.read_table(result.path) == pq.read_table(tmp_path / "duck.parquet")
    result = flows.export(tmp_path / "polars.arrow", tmp_path / "b.parquet", **one)
    assert pl.read_parquet(result.path).to_dicts() == frame.to_dicts()


def test_extension_types_are_sorted_along(one, tmp_path):
    views = pa.array(["1", None, "[]"], pa.string_view())  # as Polars holds them
    columns = {
        "n": [2, 1, 0],
        "json": pa.json_(views.type).wrap_array(views),
        "opaque": pa.opaque(views.type, "shape", "maps").wrap_array(views),
        "tensor": ONLY_ARROW["tensor"],
        "ids": pa.ListArray.from_arrays([0, 2, 2, 3], OPAQUE["uuid"]),
    }
    table = pa.table(columns)
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write(table)
    for given in table, tmp_path / "t.arrow":
        found = flows.sort(given, by="n", where="n > 0", **one).to_arrow()
        assert found.to_pylist() == table.to_pylist()[1::-1]
        assert found["json"].type == pa.json_(pa.large_string())
    none = flows.sort(table, by="n", where="n > 9", **one).to_arrow()
    assert (len(none), none.schema.types) == (0, found.schema.types)


def test_a_result_is_an_arrow_stream(one, tmp_path):
    result = flows.export(EVENTS, tmp_path / "events.zarr", **one)
    assert pa.table(result) == EVENTS
    assert pl.DataFrame(result)["n"].sum() == ROWS.sum()
    assert duckdb.sql("select count(*) from result where day = 1").fetchall() == [(20_000,)]


def test_parts_keep_to_their_size_and_order(anywhere, tmp_path):
    out = f"{tmp_path}/parts/"
    result = flows.export(EVENTS, out, part_size="100kB", compression="none", **anywhere)
    parts = sorted(result.path.iterdir())
    assert len(parts) > 9
    assert max(part.stat().st_size for part in parts) < 105_000
    assert pa.concat_tables(map(pq.read_table, parts)) == result.to_arrow() == EVENTS


def test_partitions_are_hives(three, small_batches, tmp_path):
    names = pa.array(["a/b", None, "007", "..", "é =", "paid", "paid.partial", "a.draft"])
    names = names.take(ROWS % len(names))
    table = EVENTS.add_column(0, "name", names)
    result = flows.export(table, f"{tmp_path}/p/", partition_by="name,day", **three)
    assert (result.path / "name=a%2Fb" / "day=2" / "part-00000.parquet").is_file()
    found = duckdb.sql(f"select name, n, day, url from '{result.path}/*/*/*.parquet' order by n")
    assert pa.table(found).cast(table.schema) == result.to_arrow().sort_by("n") == table


def test_a_store_keeps_a_struct_with_no_members(one, tmp_path):
    table = pa.table({"details": [{}, None]})
    (tmp_path / "t.jsonl").write_text('{"details": {}}\n{"details": null}\n')
    assert flows.export(tmp_path / "t.jsonl", tmp_path / "t.zarr", **one).to_arrow() == table


def test_overwrite_replaces_only_parts_that_we_wrote(one, tmp_path):
    out, small = f"{tmp_path}/p/", EVENTS[:6]
    flows.export(small, out, partition_by="day", **one)
    with pytest.raises(OutputError, match="Pass --overwrite"):
        flows.export(small, out, **one)
    (tmp_path / "p" / ".notes").touch()
    with pytest.raises(OutputError, match="never replaced"):
        flows.export(small, out, overwrite=True, **one)
    os.rename(f"{out}.notes", f"{out}.DS_Store")
    flows.export(small, out, overwrite=True, **one)
    assert os.listdir(out) == ["part-00000.parquet"]
    pq.write_table(small, f"{out}part-00001.parquet")
    with pytest.raises(OutputError, match="never replaced"):
        flows.export(small, out, overwrite=True, **one)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.csv", {"compression": "zstd"}, "end that with .gz or .zst"),
        ("t.arrow", {"compression": "snappy"}, "Choose from none, zstd, lz4"),
        ("t.zarr", {"compression": "zstd"}, "not for .zarr"),
        ("t.parquet", {"part_size": "1MB"}, "for a folder of parts"),
        ("t/", {"partition_by": "nope"}, "no column 'nope'"),
        ("t/", {"partition_by": "tensor"}, "Folders are named by"),
        ("t.parquet", {}, "cannot hold the type"),
        ("t.jsonl", {}, "only .arrow and .zarr"),
    ],
)
def test_refusals_come_before_any_work(name, options, message, one, tmp_path):
    table = pa.table(ONLY_ARROW)
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as file:
        file.write(table)
    with pytest.raises(InputError, match=message):
        flows.plan(flows.export, tmp_path / "in.arrow", f"{tmp_path}/{name}", **options, **one)


def test_folders_are_named_by_dates_in_milliseconds(one, tmp_path):
    table = pa.table({"day": pa.array([86_400_000, 0], pa.date64()), "value": [1, 2]})
    flows.export(table, f"{tmp_path}/p/", partition_by="day", **one)
    folders = sorted(path.name for path in (tmp_path / "p").glob("day=*"))
    assert folders == ["day=1970-01-01", "day=1970-01-02"]
