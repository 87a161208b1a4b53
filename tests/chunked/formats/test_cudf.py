"""Each reader gives the same Parquet columns, and `--reader cudf` works in a fresh process."""

import datetime as dt
import sys
import threading
from decimal import Decimal
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import chunked
from tests.support import outcore

MOMENT = dt.datetime(2024, 2, 29, 1, 2, 3, 4000)
PLAIN = {
    "int8": pa.array([-128, None, 127], pa.int8()),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float32": pa.array([0.1, None, -np.inf], pa.float32()),
    "a.b": pa.array([0.1, 5e-324, None]),
    "bool": pa.array([True, None, False]),
    "text": pa.array(["", None, "é"]),
    "large": pa.array(["a", "b", None], pa.large_string()),
    "date": pa.array([dt.date.min, None, dt.date.max]),
    "naive": pa.array([MOMENT, None, dt.datetime(9999, 12, 31)], pa.timestamp("ms")),
    "zoned": pa.array([MOMENT, MOMENT, None], pa.timestamp("ns", "Asia/Tokyo")),
}
OTHERS = {
    "time": pa.array([dt.time(1, 2, 3), None, dt.time.min], pa.time32("ms")),
    "duration": pa.array([1, None, -5], pa.duration("s")),
    "decimal": pa.array([Decimal("1.50"), None, Decimal("-0.01")]),
    "category": pa.array(["b", None, "a"]).dictionary_encode(),
}


@pytest.mark.parametrize("other", [None, *OTHERS])
def test_parquet_types(read, other, tmp_path):
    table = pa.table(PLAIN | ({other: OTHERS[other]} if other else {}))
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=2)
    assert read(tmp_path / "t.parquet") == table.to_pydict()


def test_an_index_of_pandas_keeps_its_stored_name(read, tmp_path):
    pd.DataFrame({"v": [1, 2, 3]}, index=[7, 5, 9]).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == {"v": [1, 2, 3], "__index_level_0__": [7, 5, 9]}


def test_cudf_is_not_imported_in_the_thread_of_a_task(tmp_path, monkeypatch):
    """There CuPy would not let it set the allocator."""
    for name in "cudf", "pylibcudf", "rmm":
        (tmp_path / f"{name}.py").write_text(
            "import threading\nthread = threading.current_thread()"
        )
        monkeypatch.setitem(sys.modules, name, None)  # so that the end of the test removes it
        del sys.modules[name]
    monkeypatch.syspath_prepend(tmp_path)
    file = Path(chunked.__file__).parent / "formats" / "cudf_reader.py"
    spec = spec_from_file_location("outcore.chunked.formats.cudf_reader", file)
    spec.loader.exec_module(module := module_from_spec(spec))
    assert module.cudf.thread is not threading.current_thread()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["t[1].parquet", "t.csv"])
def test_the_command_imports_cudf_inside_a_task(name, tmp_path):
    pytest.importorskip("cudf")
    rng, rows = np.random.default_rng(0), 300_000
    columns = {"key": rng.permutation(rows), "value": rng.random(rows)}
    frame = pd.DataFrame(columns, index=rng.permutation(rows))
    frame["name"] = "n" + frame["key"].astype(str)
    if name.endswith(".csv"):
        frame.to_csv(tmp_path / name, index=False)
    else:
        frame.to_parquet(tmp_path / name, row_group_size=50_000)
    out = tmp_path / "out.parquet"
    flags = "--by", "key", "--reader", "cudf", "--gpu-memory", "256MiB"
    done = outcore("sort", tmp_path / name, "-o", out, *flags)
    assert done.returncode == 0, done.stderr
    found, expected = pq.read_table(out), frame.sort_values("key")
    assert found.select(list(frame)).to_pydict() == expected.to_dict("list")
    if name.endswith(".parquet"):
        assert found["__index_level_0__"].to_pylist() == expected.index.tolist()
