"""Principal components by each method, against NumPy's SVD and scikit-learn; and their scores."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from sklearn.decomposition import PCA

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.linalg.components import _driver
from outcore.flows.linalg.components._choice import MethodChoice
from tests.support import within

NAN = np.nan


def decaying(rows, columns, dtype="float64"):
    random = np.random.default_rng(rows)
    rank = min(rows, columns)
    scores = random.standard_normal((rows, rank)) / np.arange(1, rank + 1)
    return (scores @ random.standard_normal((rank, columns)) + 100).astype(dtype)


@pytest.fixture
def by(monkeypatch):
    """Have the plan choose this method."""
    return lambda method: monkeypatch.setattr(
        _driver, "choose_method", lambda *_: MethodChoice(method, {method: 0})
    )


def check(result, values, tol=1e-6):
    """`values` are centred and scaled. The residuals are measured anew, on their covariance."""
    vectors, count = result.components.astype("float64"), len(result.residuals)
    exact = np.linalg.svd(values, compute_uv=False) ** 2 / (len(values) - 1)
    np.testing.assert_allclose(result.explained_variance, exact[:count], tol, 1e-12 * exact[0])
    np.testing.assert_allclose(
        result.explained_variance_ratio, exact[:count] / exact.sum(), tol, 1e-12
    )
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(count), atol=tol / 100)
    errors = vectors @ values.T @ values / (len(values) - 1) - exact[:count, None] * vectors
    floor = np.sqrt(np.finfo(result.dtype).eps) * exact[0]
    assert (np.linalg.norm(errors, axis=1) / np.maximum(exact[:count], floor)).max() < tol
    assert result.residuals.max() < tol
    assert (vectors.max(axis=1) >= -vectors.min(axis=1)).all()


@pytest.mark.parametrize(
    ("method", "dtype", "standardize", "center"),
    [
        ("covariance", "float64", False, False),
        ("gram", "float32", True, True),
        ("krylov", "float32", False, True),
        ("krylov", "float64", True, False),
    ],
)
def test_each_method_streams_to_the_same_answer(method, dtype, standardize, center, by, one):
    by(method)
    values = decaying(150, 260, dtype)
    options = {"standardize": standardize, "center": center, **within("2MiB", one)}
    result = flows.pca(values, components=4, **options)
    scaled = values - center * values.mean(axis=0, dtype="float64")
    scaled /= np.sqrt((scaled**2).sum(axis=0) / 149) if standardize else 1
    check(result, scaled, 1e-4 if dtype == "float32" else 1e-6)
    assert (result.facts["method"], result.dtype) == (method, dtype)
    scores = flows.transform(values, model=result, **within("512KiB", one))
    np.testing.assert_allclose(scores, scaled @ result.components.T, atol=1e-4)


def test_a_flat_spectrum_converges_among_several_workers(by, three):
    by("krylov")
    values = np.random.default_rng(0).standard_normal((1500, 120))
    result = flows.pca(values, components=5, **within("2300KiB", three))
    check(result, values - values.mean(axis=0))
    assert result.report.exchanged_bytes and result.facts["passes"] > 5


@pytest.mark.parametrize("method", ["covariance", "gram", "krylov"])
def test_more_components_than_the_rank(method, by, one):
    by(method)
    values = decaying(12, 3) @ decaying(3, 130) - 3e4
    values[:, 7] = 0.7
    check(flows.pca(values, components=12, **one), values - values.mean(axis=0))


@pytest.mark.parametrize("method", ["gram", "krylov"])
def test_float32_converges_past_its_rank(method, by, one):
    by(method)
    random = np.random.default_rng(0)
    values = (random.standard_normal((12, 3)) @ random.standard_normal((3, 600))).astype("float32")
    result = flows.pca(values, components=12, **one)
    exact = PCA(12).fit(values.astype("float64")).explained_variance_
    np.testing.assert_allclose(result.explained_variance, exact, 1e-4, 1e-7 * exact[0])
    assert result.residuals.max() < 1e-4
    assert result.dtype == "float32"


@pytest.mark.parametrize("method", ["covariance", "gram", "krylov"])
def test_genotypes_take_missing_calls_as_the_mean(method, by, one):
    by(method)
    random = np.random.default_rng(0)
    dosages = random.binomial(2, random.uniform(0.1, 0.9, (3, 200))[np.arange(90) % 3]).astype(
        "int8"
    )
    dosages[random.random(dosages.shape) < 0.05], dosages[:, 3], dosages[:, 4] = -1, -1, 2
    options = {"components": 2, "standardize": True, "na_values": -1, **one}
    result = flows.pca(dosages, missing="mean", **options)
    frame = pd.DataFrame(np.where(dosages < 0, NAN, dosages))
    centred = (frame - frame.mean()).fillna(0)
    scaled = (centred / centred.std()).fillna(0).to_numpy()
    expected = PCA(2, svd_solver="full").fit(scaled)
    assert np.isnan(result.components[:, 3]).all()
    np.testing.assert_allclose(np.nan_to_num(result.components), expected.components_, atol=1e-5)
    scores = flows.transform(dosages, model=result, na_values=-1, **one)
    np.testing.assert_allclose(scores, expected.transform(scaled), atol=1e-4)
    with pytest.raises(InputError, match="--missing mean"):
        flows.pca(dosages, **options)


def test_a_mean_that_stands_in_is_not_rounded_to_float16(one):
    values = (np.random.default_rng(0).standard_normal((50, 5)) + 1000).astype("float16")
    values[::7, 1] = NAN
    centred = np.nan_to_num(values - np.nanmean(values, axis=0, dtype="float64"))
    check(flows.pca(values, missing="mean", **one), centred)


def test_numbered_columns_are_matched_by_their_numbers(one):
    frame = pd.DataFrame(decaying(20, 3))
    scores = flows.transform(frame[[2, 0, 1]], model=flows.pca(frame, **one), **one)
    np.testing.assert_allclose(scores, PCA().fit_transform(frame))


def test_sparse_input(by, one):
    by("krylov")
    counts = scipy.sparse.random(600, 150, 0.05, "csr", random_state=0)
    result = flows.pca(counts, components=3, **within("2MiB", one))
    centred = counts.toarray() - counts.toarray().mean(axis=0)
    check(result, centred)
    scores = flows.transform(counts, model=result, whiten=True, **one)
    np.testing.assert_allclose(
        scores, centred @ result.components.T / result.explained_variance**0.5
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "method"),
    [
        ((10**6, 300), "float32", "covariance"),
        ((200, 10**5), "float64", "gram"),
        ((50_000, 400_000), "int8", "krylov"),
    ],
)
def test_the_plan_shows_its_choice(shape, dtype, method, tmp_path):
    zarr.create_array(tmp_path / "x", shape=shape, dtype=dtype, chunks=(200, 300))
    plan = flows.plan(flows.pca, tmp_path / "x", memory="2GiB", device="cpu")
    assert method in plan.remarks[0].lower().partition(":")[0]


def test_the_choice_counts_only_a_sparse_matrixs_entries():
    cells = scipy.sparse.eye_array(80_000, 8000, dtype="float32", format="csr")
    plan = flows.plan(flows.pca, cells, components=3, memory="1GiB", device="cpu")
    assert "covariance" in plan.remarks[0].lower().partition(":")[0]


def test_a_covariance_gives_the_same_components(one, tmp_path):
    values = decaying(200, 30)
    covariance = flows.cov(np.c_[values, np.full(200, NAN)], **one)
    result = flows.pca(covariance, tmp_path / "p.zarr", standardize=True, **one)
    expected = flows.pca(values, standardize=True, **one)
    np.testing.assert_allclose(result[:, :-1], expected, atol=1e-10)
    scores = flows.transform(np.c_[values, np.full(200, NAN)], model=tmp_path / "p.zarr", **one)
    np.testing.assert_allclose(scores, flows.transform(values, model=expected, **one), atol=1e-9)
    with pytest.raises(InputError, match=r"Save it as \.zarr"):
        flows.pca(flows.cov(values, tmp_path / "c.npy", **one), **one)


def test_the_units_of_float32_do_not_matter(one):
    values = ((decaying(400, 300) - 100) * 1e-25).astype("float32")
    check(
        flows.pca(values, components=2, **one), values - values.mean(axis=0, dtype="float64"), 1e-4
    )
    with pytest.raises(InputError, match="below the range of float32"):
        flows.pca(flows.cov(values, **one), **one)


def test_a_field_goes_back_to_its_shape(one):
    values = decaying(40, 12).reshape(40, 3, 4)
    values[:, 0, 0], values[5, 1, 1] = NAN, NAN
    field = xr.DataArray(values, {"y": [5, 6, 7]}, ("time", "y", "x"))
    result = flows.pca(field, components=2, observations="time", missing="drop", **one)
    maps = result.to_xarray()
    assert maps.dims[1:] == ("y", "x") and np.isnan(maps[:, 0, 0]).all()
    expected = PCA(2).fit(np.delete(values, 5, 0).reshape(39, -1)[:, 1:])
    np.testing.assert_allclose(maps.values.reshape(2, -1)[:, 1:], expected.components_, atol=1e-9)
    with pytest.raises(InputError, match="another grid"):
        flows.transform(field[:, ::-1], model=result, observations="time", **one)


def test_penguins(shared, one, tmp_path):
    columns = "bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"
    options = {"columns": columns, "missing": "drop", "standardize": True, **one}
    flows.pca(shared / "tables" / "penguins.csv", tmp_path / "p.zarr", **options)
    expected = [0.68843878, 0.19312919, 0.09130898, 0.02712305]
    np.testing.assert_allclose(
        flows.open(tmp_path / "p.zarr").explained_variance_ratio, expected, 1e-6
    )


@pytest.mark.parametrize("suffix", [".zarr", ".csv"])
def test_scores_match_variables_by_name_and_keep_row_labels(suffix, one, tmp_path):
    frame = pd.DataFrame(
        decaying(50, 4), pd.Index([f"c{n}" for n in range(50)], name="cell"), list("abcd")
    )
    model, expected = flows.pca(frame, components=2, **one), PCA(2).fit(frame)
    assert list(model.to_pandas().index) == ["PC1", "PC2"] and model.names == tuple("abcd")
    scores = pd.DataFrame(expected.transform(frame), frame.index, ["PC1", "PC2"])
    other = frame[list("dcab")].assign(extra=NAN)
    other.loc["c7", "a"] = scores.loc["c7"] = NAN
    result = flows.transform(other, tmp_path / f"s{suffix}", model=model, **one)
    pd.testing.assert_frame_equal(result.to_pandas(), scores, check_index_type=False)
    assert result.sel("c3", "PC2") == pytest.approx(scores.loc["c3", "PC2"])
    assert "c0" in repr(result) and "c0" in result._repr_html_()
    assert "1 of the 50 rows" in result.report.notices[-1]
    with pytest.raises(InputError, match="lacks the variables 'b'"):
        flows.transform(other.drop(columns="b"), model=model, **one)


def test_the_plot_has_the_scree_and_the_scores(one):
    from matplotlib.figure import Figure

    values = decaying(60, 5)
    result, figure = flows.pca(values, **one), Figure()
    scree = result.plot(figure.add_subplot())
    np.testing.assert_allclose(scree.lines[0].get_ydata(), result.explained_variance_ratio)
    points = figure.axes[1].collections[0].get_offsets()
    np.testing.assert_allclose(points, PCA(2).fit_transform(values), atol=1e-9)
    assert "5 principal components" in repr(result) and "PC1" in result._repr_html_()


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (decaying(40, 5), {"tol": 1e-30}, "has not converged.*Raise --tol"),
        (decaying(40, 5), {"components": 6}, "no more than 5"),
        (np.ones((4, 3)), {}, "no variable that varies"),
        (np.ones((1, 3)), {}, "too few rows"),
        (np.eye(3) * 1j, {}, "complex"),
        (np.array([[1, 2], [np.inf, 3], [4, 0]]), {"missing": "mean"}, "infinite values in '0'"),
        (np.array([[1, 2], [np.inf, 3], [4, 0], [NAN, 1]]), {"missing": "drop"}, "values in '0'"),
        (np.array([[1, NAN], [2, NAN], [NAN, 0], [NAN, 1]]), {"missing": "pairwise"}, "no common"),
    ],
)
def test_what_has_no_components(values, keywords, message, one):
    with pytest.raises(InputError, match=message):
        flows.pca(values, **keywords, **one)


def test_embeddings_are_projected_without_their_ids(one):
    vectors = np.random.default_rng(0).normal(size=(30, 4))
    notes = pd.DataFrame({"id": np.arange(30), "vector": list(vectors)})
    model = flows.pca(notes, columns="vector", components=2, **one)
    expected = (vectors - vectors.mean(axis=0)) @ model.components.T
    np.testing.assert_allclose(flows.transform(notes, model=model, **one).to_numpy(), expected)
