import re

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.linalg.covariance._moments import Moments, join
from tests.support import plain_zarr, sized, within


def assert_close(found, samples, tolerance, ddof=1):
    """Each entry's error over sqrt(Cii Cjj), against a float64 two-pass reference."""
    samples = samples.astype(np.result_type(samples, "float64"))
    expected = np.atleast_2d(np.cov(samples - samples[0], rowvar=False, ddof=ddof))
    scale = np.sqrt(np.diag(expected).real)
    assert (np.abs(found - expected) / np.outer(scale, scale)).max() <= tolerance
    np.testing.assert_array_equal(found, found.conj().T)


def samples(rows, columns, dtype, seed=0):
    random = np.random.default_rng(seed)
    values = random.standard_normal((rows, columns)) + random.standard_normal((rows, 1))
    values += np.linspace(0, 3, rows)[:, None]  # a drifting mean
    return ((values + 1e4) * 10.0 ** random.integers(-8, 8, columns)).astype(dtype)


CASES = {
    "float32 sums stall": (
        np.array([[16777213, 3], [16777214, 1], [16777215, 2]], "float32"),
        [[1, -0.5], [-0.5, 1]],
    ),
    "large mean": (
        1e9 + np.array([[1, 2], [2, 1], [3, 5], [6, 4]]),
        [[14 / 3, 7 / 3], [7 / 3, 10 / 3]],
    ),
    "int64 overflows": (np.array([[0], [4 * 10**9], [8 * 10**9]]), [[1.6e19]]),
    "int8 overflows": (np.array([[100], [-100], [100], [-100]], "int8"), [[40000 / 3]]),
    "int64 past 2^53": (2**62 + np.array([[1], [2], [3]]), [[1]]),
    "int64 end to end": (np.array([[-(2**63)], [2**63 - 1]]), [[2.0**127]]),
    "uint64": (np.array([[2**64 - 1], [2**64 - 3]], "uint64"), [[2]]),
    "booleans": (np.array([[True], [False], [True], [False]]), [[1 / 3]]),
    "float16": (np.array([[1], [2], [60000]], "float16"), [[np.var([1, 2, 60000], ddof=1)]]),
    "constant": (np.array([[0.7, 0.1]] * 3), [[0, 0], [0, 0]]),
    "tiny is not constant": (
        np.array([[1e-20] * 2, [2e-20] * 2, [4e-20] * 2]),
        [[7e-40 / 3] * 2] * 2,
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("chunk_rows", [1, 2])
def test_cases_that_others_get_wrong(case, chunk_rows, one, tmp_path):
    values, expected = CASES[case]
    result = flows.cov(plain_zarr(tmp_path / "x", values, (chunk_rows, 1)), **one)
    single = values.dtype == np.float32
    assert result.dtype == ("float32" if single else "float64")
    np.testing.assert_allclose(result.to_numpy(), expected, rtol=2e-7 if single else 1e-14)


def test_seventeen_million_float32_ones(one):
    result = flows.cov(np.ones((17_000_000, 2), "float32"), **within("32MiB", one))
    assert result.to_numpy().tolist() == [[0, 0], [0, 0]]
    assert result.means.tolist() == [1, 1]


def test_counts_past_32_bits_merge():
    zero = np.zeros(1)
    whole, _ = join([Moments(4 * 10**9, zero + mean, zero, zero) for mean in (0, 2)])
    assert (whole.means[0], whole.squares[0] / whole.count) == pytest.approx((1, 1), rel=1e-15)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(
    "shapes", [((750, 360), (900, 700)), ((100_000, 5), (300_000, 5)), ((3000, 130), (9000, 130))]
)
def test_larger_than_the_budget(shapes, dtype, tolerance, anywhere):
    values = samples(*sized(anywhere, *shapes), dtype)
    result = flows.cov(values, **within("1MiB", anywhere))
    assert_close(result.to_numpy(), values, tolerance)
    np.testing.assert_allclose(result.means, values.mean(axis=0, dtype="float64"), rtol=1e-12)
    np.testing.assert_array_equal(result.variances.astype(dtype), np.diag(result.to_numpy()))
    report = result.report
    assert report.facts["passes"] > 1 or values.shape[1] < 300
    assert 0 < report.peak_bytes <= report.planned_bytes <= 1 << 20 < values.nbytes
    assert report.peak_gpu_bytes <= report.planned_gpu_bytes <= 1 << 20


def test_full_size_tiles(one):
    values = samples(*sized(one, (4200, 2100), (9000, 2500)), "float32")
    assert_close(flows.cov(values, **one).to_numpy(), values, 1e-5)


@settings(max_examples=12)
@given(
    st.tuples(st.integers(3, 900), st.integers(1, 200)),
    st.tuples(st.integers(40, 400), st.integers(20, 150)),
    st.sampled_from(["2MiB", "3MiB", "64MiB"]),
    st.integers(1, 3),
    st.integers(0, 2),
)
def test_no_budget_chunking_or_worker_count_changes_it(
    three, tmp_path_factory, shape, chunks, budget, workers, ddof
):
    values = samples(*shape, "float64")
    path = plain_zarr(tmp_path_factory.mktemp("x"), values, chunks, compressors=None)
    result = flows.cov(path, ddof=ddof, workers=workers, **within(budget, three))
    assert_close(result.to_numpy(), values, 1e-12, ddof)


def test_a_sharded_array_and_another_result_dtype(one, tmp_path):
    values = samples(500, 60, "float32")
    path = plain_zarr(tmp_path / "x", values, (50, 20), shards=(200, 40))
    result = flows.cov(zarr.open_array(path, mode="r"), dtype="float64", **one)
    assert_close(result.to_numpy(), values, 1e-12)


def test_a_missing_value_spoils_only_its_own_column(one):
    values = samples(50, 3, "float64")
    values[7, 1] = np.nan
    result = flows.cov(values, **one)
    np.testing.assert_allclose(result.to_numpy(), np.cov(values, rowvar=False), rtol=1e-9)
    assert "in 1 of its 3 variables" in result.report.notices[0]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".zarr"])
def test_a_table_gives_its_names_and_leaves_out_text(suffix, one, tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3, 6], "kind": list("abab"), "x": [2.5, 1, 5, 4]})
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    flows.export(tmp_path / "t.parquet", tmp_path / "t.zarr", **one)
    result = flows.cov(tmp_path / f"t{suffix}", **one)
    pd.testing.assert_frame_equal(result.to_pandas(), frame.cov(numeric_only=True))
    assert "'kind'" in result.report.notices[0]


def test_decimal_commas_are_read_and_a_pandas_index_is_not_a_variable(one, tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n1;2,5\n3;4\n")
    assert flows.cov(tmp_path / "t.csv", **one)[1, 1] == 1.125
    (tmp_path / "t.csv").write_text("a;b\n1;1.002,5\n3;4,5\n")
    with pytest.raises(InputError, match=r"'1\.002,5' in column 'b'.*thousands"):
        flows.cov(tmp_path / "t.csv", **one)
    pd.DataFrame({"x": [1, 4, 2]}, pd.Index([5, 9, 6], name="id")).to_parquet(
        tmp_path / "t.parquet"
    )
    assert flows.cov(tmp_path / "t.parquet", **one).names == ("x",)


def test_one_odd_cell_is_an_error_and_not_a_lost_column(one, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,4o\n5,6\n7,8\n")
    with pytest.raises(InputError, match="line 3: '4o' in column 'b'"):
        flows.cov(tmp_path / "t.csv", **one)


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        ([[4, 7, 9]], {}, "too few rows"),
        (np.zeros((0, 3)), {"ddof": 0}, "too few rows"),
        (np.zeros((3, 0)), {}, "no columns"),
        ([1, 2, 3], {}, r"shape \(3,\)"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        (np.zeros((3, 2)), {"ddof": -1}, "--ddof"),
        (np.zeros((3, 2)), {"dtype": "int8"}, "--dtype"),
    ],
)
def test_what_has_no_covariance(values, keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        flows.cov(values, tmp_path / "out.zarr", **keywords)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("number", "digits"), [(1, 14), (2, 13), (3, 9), (4, 8)])
def test_nist_certified_means_and_deviations(number, digits, shared, anywhere):
    header, data = (shared / "nist" / f"NumAcc{number}.dat").read_text().split("Data: Y")
    mean, deviation = (
        float(re.search(rf"(?i)sample {name}.*?[:=] +([\d.]+)", header)[1])
        for name in ("mean", "standard dev")
    )
    result = flows.cov([[float(value)] for value in data.split()[1:]], **anywhere)
    assert result.means[0] == pytest.approx(mean, rel=1e-14)
    assert np.sqrt(result[0, 0]) == pytest.approx(deviation, rel=10.0**-digits)


def test_nist_certified_longley_slopes(shared, one):
    file = shared / "nist" / "Longley.dat"
    slopes = [float(value) for value in re.findall(r"^ +B[1-6] +(\S+)", file.read_text(), re.M)]
    matrix = flows.cov(np.loadtxt(file, skiprows=60), **one).to_numpy()
    np.testing.assert_allclose(np.linalg.solve(matrix[1:, 1:], matrix[1:, 0]), slopes, rtol=1e-10)
