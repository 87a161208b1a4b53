import datetime
import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from outcore.chunked import InputError, Matrix, OutputError, StoreError, Table
from outcore.chunked.formats._identity import identity
from outcore.chunked.formats._open import open_dataset
from outcore.chunked.fs._output import Output
from outcore.chunked.stores._matrix import MatrixWriter
from outcore.chunked.stores._table import write_table
from outcore.chunked.stores.graph._packing import pack, packed_bound, unpack

MOMENT = datetime.datetime(2024, 2, 29, 12, tzinfo=datetime.UTC)
TABLE = pa.table(
    {
        "id": pa.array([2**64 - 1, 0, 7, 8, 9], pa.uint64()),
        "late null": [1, 2, 3, None, 5],
        "a/b": [0.5, float("inf"), None, -0.0, 1e-300],
        "Text": ["é", None, "", 'a,"b"\n', "x" * 5000],
        "text": pa.array(["u", "v", "u", None, "v"]).dictionary_encode(),
        "zarr.json": [True, False, None, True, True],
        "when": pa.array([MOMENT, None, MOMENT, MOMENT, MOMENT], pa.timestamp("ms", "Europe/Oslo")),
        "day": [MOMENT.date()] * 5,
    }
)


def test_a_table_keeps_its_types_nulls_and_text(tmp_path):
    write_table(tmp_path, TABLE.schema, TABLE.to_batches(2))
    table = Table.open(tmp_path)
    for nbytes in (1, 1000, 1 << 20):
        assert pa.Table.from_batches(table.batches(nbytes)).to_pydict() == TABLE.to_pydict()
    assert table.schema.field("when").type == TABLE.schema.field("when").type


def test_plain_zarr_python_opens_a_table(tmp_path):
    write_table(tmp_path, TABLE.schema, TABLE.to_batches())
    group = zarr.open_group(tmp_path, mode="r")
    assert group["id/values"][:].tolist() == TABLE["id"].to_pylist()
    assert group["column-1/validity"][:].tolist() == [True, True, True, False, True]
    assert bytes(group["Text/values"][slice(*group["Text/offsets"][:2])]).decode() == "é"
    assert len(list(group.groups())) == TABLE.num_columns


@pytest.fixture
def matrix(tmp_path):
    table = pa.table({"x": [1, None], "y": [0.5, 2.0]})
    writer = MatrixWriter(["x", "y"], tmp_path / "m.zarr", table.schema)
    writer.append(*table.to_batches())
    writer.close()
    return tmp_path / "m.zarr"


def test_a_matrix_has_names_and_nan_for_null(matrix):
    assert Matrix.open(matrix).names == ("x", "y")
    values = zarr.open_group(matrix, mode="r")["values"][:]
    np.testing.assert_array_equal(values, [[1, 0.5], [np.nan, 2]])


def test_a_newer_format_is_refused_by_name(matrix):
    root = json.loads((matrix / "zarr.json").read_text())
    root["attributes"]["outcore"]["version"] = 3
    (matrix / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
        open_dataset(matrix)


@pytest.mark.parametrize("file", ["zarr.json", "values/zarr.json"])
@pytest.mark.parametrize("content", [None, "", "[]", '{"attributes": {"outcore": {}}}'])
def test_a_store_with_bad_metadata_does_not_open(matrix, file, content):
    (matrix / file).unlink() if content is None else (matrix / file).write_text(content)
    with pytest.raises(InputError, match=r"m\.zarr"):
        open_dataset(matrix)


def test_identity_follows_content_for_stores_and_files_otherwise(matrix, tmp_path):
    before = identity(matrix)
    assert identity(matrix.rename(tmp_path / "moved.zarr")) == before
    (file := tmp_path / "a.csv").write_text("1")
    before = identity(file)
    file.write_text("12")
    assert identity(file) != before


def decode_as_documented(packed, edges, rows):
    """`docs/formats.md`, in plain Python."""
    groups = -(-edges // 512)
    words = packed[: 200 * groups + 4 * rows].view("<u4").tolist()
    targets, gaps = words[50 * groups :], bytes(packed[200 * groups + 4 * rows :])
    for edge in range(edges):
        group, place = divmod(edge, 512)
        if place == 0:
            (at, row), source = words[2 * group : 2 * group + 2], 0
        low, high, starts = (
            words[2 * groups + 48 * group + 16 * plane + place // 32] >> place % 32 & 1
            for plane in range(3)
        )
        if starts:
            row, source = row + 1, 0
        source += int.from_bytes(gaps[at : at + 1 + low + 2 * high], "little")
        at += 1 + low + 2 * high
        yield [source, targets[row - 1]]


@given(st.integers(1, 3000), st.integers(0, 32), st.integers(0, 32))
def test_packed_edges_decode_as_documented(count, target_bits, source_bits):
    random = np.random.default_rng(count)
    targets, sources = (
        random.integers(0, 1 << b, count, "uint64") for b in (target_bits, source_bits)
    )
    keys = np.sort(targets << 32 | sources)
    expected = np.stack([keys & 0xFFFFFFFF, keys >> 32], axis=1).tolist()
    packed, rows = pack(keys, np.full(packed_bound(count), 255, "uint8"))
    assert list(decode_as_documented(packed, count, rows)) == expected
    start = (count - 1) // 512 * 512
    assert unpack(packed, count, rows, start, count).tolist() == expected[start:]


def test_a_second_run_cannot_take_the_same_output(tmp_path):
    first, second = (Output(str(tmp_path / "out.csv")) for _ in range(2))
    first.begin()
    with pytest.raises(OutputError, match="another run"):
        second.begin()
    first.release()
    second.begin()
    second.remove_partial()
    assert list(tmp_path.iterdir()) == []


def test_an_output_set_aside_by_a_killed_run_comes_back(matrix):
    output = Output(str(matrix), overwrite=True)
    output.begin()
    output.release()
    matrix.rename(output.partial / "replaced")
    output.begin()
    output.remove_partial()
    assert Matrix.open(matrix).shape == (2, 2)


def test_an_old_output_that_was_replaced_never_comes_back(matrix):
    output = Output(str(matrix), overwrite=True)
    output.begin()
    (output.partial / "replaced" / "half").mkdir(parents=True)
    output.release()
    shutil.rmtree(matrix)
    output.begin()
    output.remove_partial()
    assert list(matrix.parent.iterdir()) == []


def test_a_strangers_folder_is_never_taken(tmp_path):
    for name in ("out.zarr", "other.zarr.partial"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "thesis.tex").write_text("mine")
    with pytest.raises(OutputError, match="never replaced"):
        Output(str(tmp_path / "out.zarr"), overwrite=True)
    with pytest.raises(OutputError, match="not outcore's"):
        Output(str(tmp_path / "other.zarr")).begin()
