"""What cannot be read right is refused with its cause."""

import os
import pickle
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError

TABLE = pa.table({"a": [1, 2], "b": [3, 5]})


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-ab.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_tables_with_a_log(tmp_path, kind, record):
    table = tmp_path / "lake" / "sales"
    (part := table / "data" / "year=2026" / "0.parquet").parent.mkdir(parents=True)
    pq.write_table(TABLE, part)
    (table / record).parent.mkdir()
    (table / record).write_text("{}")
    for path in (table, table.parent, table / "data", part.parent, table / "**" / "*.parquet"):
        with pytest.raises(InputError, match=f"{kind} table.*own reader"):
            flows.info(path)
    assert flows.info(part)["rows"] == 2


def test_binary_files(tmp_path):
    for name in ("a.h5ad", "a.he5"):
        h5py.File(tmp_path / name, "w").close()
    (tmp_path / "a.p").write_bytes(pickle.dumps(np.eye(2)))
    np.arange(500.0).tofile(tmp_path / "a.bin")
    for name, cause in {
        "h5ad": "holds nothing",
        "he5": "HDF5",
        "p": "pickle",
        "bin": "binary",
    }.items():
        with pytest.raises(InputError, match=cause):
            flows.info(tmp_path / f"a.{name}")
    (tmp_path / "wide.csv").write_text("a,b\n1,2\n", "utf-16-le")
    with pytest.raises(InputError, match="--encoding"):
        flows.info(tmp_path / "wide.csv")


def test_parquet_with_no_extension(tmp_path):
    pq.write_table(TABLE, tmp_path / "000000_0")
    assert flows.info(tmp_path)["rows"] == flows.info(tmp_path / "000000_0")["rows"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have shorter paths")
def test_a_deep_folder(tmp_path):
    folders = [f"{tmp_path}{'/d' * depth}" for depth in range(1, 1101)]
    for folder in folders:
        os.mkdir(folder)
    try:
        pq.write_table(TABLE, f"{folders[-1]}/0.parquet")
        assert flows.info(tmp_path)["rows"] == 2
    finally:  # pytest's own way to remove it recurses
        os.unlink(f"{folders[-1]}/0.parquet")
        for folder in reversed(folders):
            os.rmdir(folder)


def test_objects_that_are_no_arrays(tmp_path):
    class Annotated:
        shape = 3, 2

        def __getitem__(self, rows):
            raise KeyError(rows)

    with pytest.raises(InputError, match="this Annotated cannot be read"):
        flows.info(Annotated())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for dataset in (file.create_dataset("none", dtype="f"), file.create_dataset("one", data=1)):
            with pytest.raises(InputError, match="shape"):
                flows.info(dataset)
