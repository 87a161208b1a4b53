"""Correlation, complex numbers, missing values and the choice of variables."""

import numpy as np
import pandas as pd
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.flows.linalg.test_cov import assert_close, samples
from tests.support import plain_zarr, within

NAN = np.nan
WIDE, TALL = (300, 330), (40_000, 6)  # many tiles; and several parts, where there are workers


def covering(name, first, second):
    """Every pair of a shape, a number of workers, and one of two values of the argument `name`."""
    cases = [(WIDE, "one", first), (WIDE, "three", second)]
    cases += [(TALL, "one", second), (TALL, "three", first)]
    return pytest.mark.parametrize(("shape", "anywhere", name), cases, indirect=["anywhere"])


def holes(rows, columns, share=0.2):
    values = samples(rows, columns, "float64")
    values[np.random.default_rng(1).random(values.shape) < share] = NAN
    return values


@covering("dtype", "float64", "float32")
def test_correlation(shape, dtype, anywhere):
    values = samples(*shape, dtype)
    values[:, 1], values[:, 2], values[:, 3] = 0.7, values[:, 0], -values[:, 0]
    found = flows.cov(values, corr=True, **within("1MiB", anywhere)).to_numpy()
    assert np.isnan(found[1]).all() and np.isnan(found[:, 1]).all()
    found, values = np.delete(np.delete(found, 1, 0), 1, 1), np.delete(values, 1, 1)
    expected = np.corrcoef(values.astype("float64") - values[0], rowvar=False)
    np.testing.assert_allclose(found, expected, atol=1e-5 if dtype == "float32" else 1e-12)
    assert (found == found.T).all() and (np.diag(found) == 1).all() and np.abs(found).max() == 1


@pytest.mark.parametrize("chunk_rows", [1, 2, 3])
def test_constant_is_not_tiny(chunk_rows, one, tmp_path):
    values = np.array([[0.7] * 3, [0.1] * 3, [1e-20, 2e-20, 4e-20], [1e-20, 2e-20, 4e-20]]).T
    found = flows.cov(plain_zarr(tmp_path / "x", values, (chunk_rows, 2)), corr=True, **one)[:]
    assert np.isnan(found[:2]).all()
    np.testing.assert_allclose(found[2:, 2:], 1, rtol=1e-15)


@covering("dtype", "complex128", "complex64")
def test_complex_follows_numpy(shape, dtype, anywhere):
    real, tolerance = samples(*shape, "float64"), 1e-5 if dtype == "complex64" else 1e-12
    values = (real + 1j * np.roll(real, 1, axis=0) + 1j * np.roll(real, 1, axis=1)).astype(dtype)
    options = within("2MiB", anywhere)
    result = flows.cov(values, **options)
    assert result.dtype == dtype
    assert_close(result.to_numpy(), values, tolerance)
    np.testing.assert_allclose(result.means, values.mean(axis=0, dtype="complex128"), rtol=1e-12)
    found = flows.cov(values, corr=True, **options).to_numpy()
    expected = np.corrcoef(values.astype("complex128") - values[0], rowvar=False)
    np.testing.assert_allclose(found, expected, atol=tolerance)
    assert (np.diag(found) == 1).all()


@covering("corr", False, True)
def test_pairwise_is_as_pandas(shape, corr, anywhere):
    values = holes(*shape)
    values[:-1, 2], values[:, 3], values[5, 4] = NAN, NAN, np.inf
    values[:, 5] = np.where(np.isnan(values[:, 0]), values[:, 5], 0.1)  # constant where 0 is there
    frame = pd.DataFrame(values).replace(np.inf, NAN)
    result = flows.cov(values, missing="pairwise", corr=corr, **within("3MiB", anywhere))
    moved, found = frame - frame.median(), result.to_numpy()
    scale = 1 if corr else np.outer(moved.std(), moved.std())
    expected = moved.corr() if corr else moved.cov()
    np.testing.assert_allclose(found / scale, expected / scale, atol=1e-11)
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_array_equal(result.counts, frame.count())
    np.testing.assert_allclose(result.means, frame.mean(), rtol=1e-12)
    np.testing.assert_allclose(result.variances, moved.var(), rtol=1e-11)


@pytest.mark.parametrize("rows", [4, 30_000])
def test_a_huge_value_in_a_row_that_the_other_lacks_changes_nothing(rows, anywhere):
    values = np.random.default_rng(0).standard_normal((rows, 2)) @ [[1, 1], [0, 1]]
    found = flows.cov(np.r_[[[1e12, NAN]], values], missing="pairwise", corr=True, **anywhere)
    assert found[0, 1] == pytest.approx(np.corrcoef(values.T)[0, 1], rel=1e-12)


@pytest.mark.parametrize(("ddof", "expected"), [(1, 3.5), (0, 7 / 3)])
def test_ddof_with_missing_values(ddof, expected, one):
    values = np.array([[1, 2, 3, NAN, 9], [2, 4, 9, 5, NAN]]).T
    assert flows.cov(values, missing="pairwise", ddof=ddof, **one)[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(("shape", "share"), [((40_000, 6), 0.05), ((60, 2100), 1e-4)])
def test_dropping_rows(shape, share, anywhere):
    values = holes(*shape, share)
    kept = values[~np.isnan(values).any(axis=1)]
    result = flows.cov(values, missing="drop", **within("16MiB", anywhere))
    assert_close(result.to_numpy(), kept, 1e-12)
    assert result.facts["observations"] == result.counts == len(kept) < len(values)
    assert f"dropped {len(values) - len(kept):,} of" in result.report.notices[0]


def test_penguins(shared, one):
    path, columns = shared / "tables" / "penguins.csv", "bill_length_mm,bill_depth_mm"
    found = flows.cov(path, corr=True, missing="pairwise", columns=columns, **one)
    assert found[0, 1] == pytest.approx(-0.2350528703555327, rel=1e-13)
    found = flows.cov(path, missing="pairwise", **one).to_pandas()
    assert found.loc["flipper_length_mm", "body_mass_g"] == pytest.approx(
        9824.416062149507, rel=1e-13
    )
    found = flows.cov(path, by="species", missing="pairwise", **one).to_pandas()
    expected = pd.read_csv(path).groupby("species").cov(numeric_only=True)
    pd.testing.assert_frame_equal(found, expected, check_names=False, rtol=1e-10)


@pytest.mark.parametrize("kind", ["npy", "zarr"])
def test_some_columns_in_any_order(kind, one, tmp_path):
    values, wanted = samples(3000, 400, "float64"), [399, 7, 8, 200, 0]
    data = values if kind == "npy" else plain_zarr(tmp_path / "x", values, (500, 64))
    result = flows.cov(data, columns=wanted, **one)
    assert result.names == tuple(wanted)
    assert_close(result.to_numpy(), values[:, wanted], 1e-12)


def test_variables_in_rows(anywhere, tmp_path):
    values = samples(700, 300, "float64")
    path = plain_zarr(tmp_path / "x", values.T, (50, 128))
    result = flows.cov(path, variables="rows", **within("2MiB", anywhere))
    assert (result.facts["variables"], result.facts["observations"]) == (300, 700)
    assert_close(result.to_numpy(), values, 1e-12)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("label", [None, "gene"])
def test_a_gene_on_each_row_keeps_its_name(suffix, label, one, tmp_path):
    genes = pd.Index(["TP53", "BRCA1"], name=label)
    frame = pd.DataFrame([[1, 5, 2.5, 7], [3, 1, 4, 0]], genes, ["s1", "s2", "s3", "s4"])
    path = tmp_path / f"genes{suffix}"
    frame.to_csv(path) if suffix == ".csv" else frame.to_parquet(path)
    result = flows.cov(path, variables="rows", columns="s1,s2,s3", **one)
    pd.testing.assert_frame_equal(result.to_pandas(), frame.iloc[:, :3].T.cov(), check_names=False)
    assert result.report.notices == ()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"columns": "x,z"}, "no column 'z'"),
        ({"columns": "x,x"}, "each named once"),
        ({"columns": "x,kind"}, "string in 'kind'"),
        ({"missing": "ignore"}, "--missing ignore"),
        ({"pooled": True}, "needs classes"),
        ({"by": "kind", "top": 1}, "Add --pooled"),
        ({"by": "kind", "pooled": True, "missing": "pairwise"}, "cannot be pairwise"),
        ({"by": "x", "columns": "x,y"}, "not a variable"),
        ({"by": "kind", "variables": "rows"}, "a file or an array"),
        ({"by": "species"}, "no column 'species'"),
        ({"by": [1, 2]}, "2 labels for 3 observations"),
        ({"by": [1, "a", 2]}, "all of one type"),
        ({"sign": "positive"}, "Add --threshold or --top"),
        ({"threshold": -0.5}, "use --sign"),
        ({"top": 0}, "--top 0"),
        ({"missing": "drop", "ddof": 2}, "too few rows: 2 to use"),
        ({"variables": "rows"}, "two rows named 'a'"),
    ],
)
def test_options_that_cannot_be_met(keywords, message, tmp_path):
    (tmp_path / "t.csv").write_text("x,y,kind\n1,2,a\n2,,b\n4,1,a\n")
    with pytest.raises(InputError, match=message):
        flows.cov(tmp_path / "t.csv", tmp_path / "out.zarr", **keywords)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
