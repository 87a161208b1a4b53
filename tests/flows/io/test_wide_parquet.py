"""Parquet with more columns than the budget lets a reader keep open."""

import errno
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import BudgetError, OutputError
from outcore.chunked.arrays._zarr import ChunkedArray
from outcore.chunked.formats._open import open_dataset
from outcore.flows.io import _column_bands

VALUES = np.random.default_rng(0).standard_normal((3001, 150))
NAMES = [f"g.{place}" for place in range(150)]


def table_of(values):
    return pa.table(dict(zip(NAMES, values.T, strict=True)))


def test_a_wide_file_fits_a_budget_below_its_size(three, tmp_path):
    table = table_of(VALUES).append_column("sample", [list(map(str, VALUES[:, 0] > 0))])
    pq.write_table(table, path := tmp_path / "wide.parquet", row_group_size=1700)
    with pytest.raises(BudgetError) as refusal:
        flows.import_matrix(path, memory="64KiB", **three)
    least = re.search(r"--memory (\S+)\.", str(refusal.value))[1]
    for memory in least, "3MiB":
        matrix = flows.import_matrix(path, memory=memory, **three)
        np.testing.assert_array_equal(matrix.to_numpy(), VALUES)
        assert list(matrix.names) == NAMES
        assert matrix.report.peak_bytes <= matrix.report.planned_bytes < VALUES.nbytes


@pytest.mark.parametrize("only_the_dense", [False, True])
def test_light_columns_do_not_hide_the_pages_of_dense_ones(only_the_dense, tmp_path):
    dense = np.random.default_rng(0).standard_normal((20, 60_000))
    columns = {f"f{n}": values for n, values in enumerate(dense)}
    flags = dict.fromkeys(map(str, range(200)), pa.array(dense[0] > 3))
    pq.write_table(pa.table(columns | flags), path := tmp_path / "skewed.parquet")
    files = open_dataset(path).select([*columns, *flags][: 20 if only_the_dense else None])
    pages = 5 * dense[0].nbytes
    assert files.overhead > 20 * pages
    assert _column_bands._band_width(files, 16 << 20) * pages < 16 << 20


def test_a_footer_that_outweighs_the_data_is_named(one, tmp_path, caplog):
    pq.write_table(table_of(VALUES[:240]), path := tmp_path / "x.parquet", row_group_size=2)
    with caplog.at_level("WARNING"), pytest.raises(BudgetError):
        flows.cov(path, memory="8MiB", **one)
    assert "120 small row groups" in caplog.text


def test_decimals_become_their_nearest_floats(one, tmp_path):
    prices = [Decimal(cents) / 100 for cents in range(-500, 500)]
    pq.write_table(pa.table({"a": prices, "b": prices}), path := tmp_path / "x.parquet")
    assert flows.import_matrix(path, **one)[:, 0].tolist() == list(map(float, prices))


def test_its_covariance_is_planned_and_right(one, tmp_path):
    pq.write_table(table_of(VALUES), path := tmp_path / "wide.parquet")
    result = flows.cov(path, memory="16MiB", **one)
    np.testing.assert_allclose(result.to_numpy(), np.cov(VALUES.T), atol=1e-12)
    assert flows.plan(flows.cov, path, memory="16MiB", **one).units == result.report.units


def test_parts_with_nulls_other_types_and_columns_in_their_folders(three, tmp_path, monkeypatch):
    monkeypatch.setattr(_column_bands, "_UNIT_BYTES", 1 << 16)  # so that a part is several pieces
    expected = np.c_[VALUES, np.repeat([2024, 2026], [2000, 1001])]
    expected[:, 1], expected[::7, 149] = np.arange(3001), np.nan
    table = table_of(expected[:, :150]).set_column(1, NAMES[1], [np.arange(3001)])
    table = table.set_column(149, NAMES[149], pa.array(expected[:, 149], from_pandas=True))
    for year, part in {2024: table[:2000], 2025: table[:0], 2026: table[2000:]}.items():
        (folder := tmp_path / "parts" / f"year={year}").mkdir(parents=True)
        pq.write_table(part, folder / "0.parquet", row_group_size=900)
    matrix = flows.import_matrix(tmp_path / "parts", memory="4MiB", **three)
    np.testing.assert_array_equal(matrix.to_numpy(), expected)
    assert list(matrix.names) == [*NAMES, "year"]


@pytest.mark.parametrize("memory", ["4MiB", "1GiB"])
def test_decimals_flags_and_halves_become_floats(memory, one, tmp_path):
    others = {
        "price": pa.array([Decimal("1.25"), None, *[Decimal(2)] * 2999]),
        "flag": pa.array([None, True, *[False] * 2999]),
        "half": pa.array(np.full(3001, 0.5, "float16")),
    }
    pq.write_table(pa.table(table_of(VALUES).to_pydict() | others), path := tmp_path / "x.parquet")
    corner = flows.import_matrix(path, memory=memory, **one)[:3, 150:]
    np.testing.assert_array_equal(corner, [[1.25, np.nan, 0.5], [np.nan, 1, 0.5], [2, 0, 0.5]])


def test_a_full_disk_is_not_blamed_on_the_file(three, tmp_path, monkeypatch):
    def fail(array, *_):
        raise OSError(errno.ENOSPC, "No space left on device", str(array.path))

    pq.write_table(table_of(VALUES), path := tmp_path / "wide.parquet")
    monkeypatch.setattr(ChunkedArray, "write", fail)
    with pytest.raises(OutputError, match=r"space|full"):
        flows.import_matrix(path, memory="4MiB", **three)


def test_parts_in_another_order_or_with_no_rows_reach_bands_and_a_sort_in_place(three, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    parts = pa.table({}), table_of(VALUES[:1500]), table_of(VALUES[1500:]).select(NAMES[::-1])
    for number, part in enumerate(parts):
        pq.write_table(part, folder / f"{number}.parquet")
    matrix = flows.import_matrix(folder, memory="3MiB", **three)
    np.testing.assert_array_equal(matrix.to_numpy(), VALUES)
    order = flows.sort(folder, by="g.7", argsort=True, memory="64MiB", **three)
    np.testing.assert_array_equal(order.to_numpy(), VALUES[:, 7].argsort())
