"""Sparse matrices and small integers give the covariance of their dense values."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from outcore import chunked, flows
from outcore.chunked import InputError
from outcore.flows.linalg.covariance import _driver
from tests.support import within

ROWS, COLUMNS = 3000, 150


@pytest.fixture(scope="module")
def dense():
    """With columns that have no zeros: one with a large mean, and one that is constant."""
    random = np.random.default_rng(0)
    values = random.random((ROWS, COLUMNS)) * (random.random((ROWS, COLUMNS)) < 0.04)
    values[:, 3], values[:, 70], values[:, 149] = 1e9 + random.random(ROWS), 0.1, 0
    values[100:, 90] = 1e5 + random.random(ROWS - 100)
    return values


@pytest.fixture(params=["sparse", None], ids=["as it is", "made dense"])
def method(request, monkeypatch):
    monkeypatch.setattr(_driver, "method_for", lambda *_: request.param)
    return request.param


def assert_covariance(found, values, **keywords):
    expected = np.cov(values - values[0], rowvar=False, **keywords)
    spreads = np.sqrt(np.diag(expected))
    assert (np.abs(found - expected) <= 1e-12 * np.outer(spreads, spreads)).all()


def test_accuracy_in_several_passes(dense, method, anywhere):
    result = flows.cov(scipy.sparse.csr_array(dense), **within("512KiB", anywhere))
    if method and anywhere["device"] == "cpu":  # a GPU's two budgets hold all the tiles
        assert result.report.facts["passes"] > 1
    assert_covariance(result.to_numpy(), dense)
    np.testing.assert_allclose(result.means, dense.mean(axis=0), rtol=1e-13)


def test_classes_edges_and_start(dense, method, one, tmp_path):
    matrix, labels = scipy.sparse.csr_array(dense), np.arange(ROWS) % 3
    first = flows.cov(matrix[:1000], tmp_path / "a.zarr", by=labels[:1000], **one)
    whole = flows.cov(matrix[1000:], by=labels[1000:], start=first, **within("2MiB", one))
    for label in range(3):
        assert_covariance(whole[label], dense[labels == label])

    expected = pd.DataFrame(dense - dense[0]).corr().to_numpy()
    edges = flows.cov(matrix, corr=True, threshold=0.05, **one).to_pandas()
    pairs = np.argwhere(np.triu(np.abs(expected) >= 0.05, 1))
    np.testing.assert_array_equal(edges[["source", "target"]], pairs)
    np.testing.assert_allclose(edges["weight"], expected[tuple(pairs.T)], atol=1e-12)


def test_repeats_add_up_and_nan_spreads(dense, method, one):
    entries = scipy.sparse.csr_array(dense[:, 60:])
    halves = np.repeat(entries.data / 2, 2), np.repeat(entries.indices, 2), 2 * entries.indptr
    matrix = scipy.sparse.csr_array(halves, entries.shape)
    uncentred = flows.cov(matrix, center=False, ddof=0, **one).to_numpy()
    np.testing.assert_allclose(uncentred, dense[:, 60:].T @ dense[:, 60:] / ROWS, rtol=1e-12)
    matrix.data[0] = np.nan
    missing = np.arange(90) == matrix.indices[0]
    found = flows.cov(matrix, **one).to_numpy()
    np.testing.assert_array_equal(np.isnan(found), missing | missing[:, None])
    assert_covariance(flows.cov(matrix, missing="drop", **one).to_numpy(), dense[1:, 60:])


def test_other_measures(dense, one):
    matrix, labels = scipy.sparse.csr_array(dense[:, 4:]), np.arange(ROWS) % 2
    weights = np.linspace(1, 2, ROWS)
    found = flows.cov(matrix, by=labels, weights=weights, **one)
    assert_covariance(found[1], dense[1::2, 4:], aweights=weights[1::2])
    found = flows.cov(matrix[:, :9], method="spearman", **one).to_numpy()
    np.testing.assert_allclose(found, pd.DataFrame(dense[:, 4:13]).corr("spearman"), atol=1e-12)


@pytest.mark.parametrize("form", ["csr", "csr zipped", "csc", "coo", "mtx"])
def test_files_stay_sparse(form, dense, one, tmp_path):
    matrix, path = scipy.sparse.coo_array(dense), tmp_path / "x.npz"
    if form == "mtx":
        scipy.io.mmwrite(path := tmp_path / "x.mtx", matrix)
    else:
        scipy.sparse.save_npz(path, matrix.asformat(form[:3]), "zipped" in form)
    stored = flows.import_matrix(path, tmp_path / "x.zarr", **within("1MiB", one))
    np.testing.assert_array_equal(stored.to_numpy(), dense)
    assert flows.info(stored)["entries"] == matrix.nnz
    assert flows.info(stored)["bytes"] < dense.nbytes / 4
    flows.verify(stored, **one)
    picked = [90, 3, 20]
    assert_covariance(flows.cov(path, columns=picked, **one).to_numpy(), dense[:, picked])
    if form in ("csr", "csc"):
        plan = flows.plan(flows.cov, path, variables="rows" if form == "csc" else "columns", **one)
        assert not any(
            s["written_bytes"] for s in plan.to_dict()["stages"] if "cov" not in s["name"]
        )


def test_variables_in_rows(dense, one):
    for kind in (scipy.sparse.csr_array, scipy.sparse.csc_array):
        found = flows.cov(kind(dense.T), variables="rows", **one)
        assert_covariance(found.to_numpy(), dense)


def test_a_plan_counts_entries_and_not_zeros(one, tmp_path):
    entries = np.ones(1000, "float32"), (np.arange(1000) * 1000, np.arange(1000) * 30)
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_array(entries, (10**6, 30_000)))
    plan = flows.plan(flows.cov, tmp_path / "x.npz", top=1, **within("1GiB", one))
    assert plan.read_bytes + plan.written_bytes < 100 << 20
    assert "none of the zeros" in str(plan)


@pytest.mark.parametrize("form", ["coo", "int8"])
def test_a_stopped_job_resumes(form, one, tmp_path):
    values = np.random.default_rng(0).poisson(0.01, (400, 600)).astype("int8")
    if form == "coo":
        scipy.sparse.save_npz(path := tmp_path / "x.npz", scipy.sparse.coo_array(values))
    else:
        np.save(path := tmp_path / "x.npy", values)
    labels, seen = np.arange(400) % 2, []

    def interrupt(event):
        seen.append(event.stage)
        if event.stage == "cov tiles" and event.units_done >= 2:
            raise KeyboardInterrupt

    options = {"by": labels, **within("2MiB", one)}
    with pytest.raises(KeyboardInterrupt):
        flows.cov(path, tmp_path / "out.zarr", progress=interrupt, **options)
    result = flows.cov(path, tmp_path / "out.zarr", **options)
    assert result.report.units_resumed >= 2 + len(set(seen) - {"cov tiles", "digest rows"})
    assert_covariance(result[1], values[1::2].astype("float64"))


def test_damage_is_named(one, tmp_path):
    good = {"format": "csr", "shape": [2, 2], "data": [1.0], "indices": [1], "indptr": [0, 1, 1]}
    for change, message in [({"indices": [2]}, "index 2"), ({"indptr": [0, 3, 1]}, "ascend")]:
        np.savez(tmp_path / "a.npz", **good | change)
        with pytest.raises(InputError, match=message):
            flows.cov(tmp_path / "a.npz", **one)
    np.savez(tmp_path / "a.npz", **good)
    content = (tmp_path / "a.npz").read_bytes()
    (tmp_path / "a.npz").write_bytes(content.replace(np.float64(1).tobytes(), bytes(8)))
    with pytest.raises(InputError, match="CRC"):
        flows.cov(tmp_path / "a.npz", **one)
    flows.import_matrix(scipy.sparse.eye_array(3, format="csr"), tmp_path / "a.zarr", **one)
    (tmp_path / "a.zarr/values/data/c/0").write_bytes(bytes(28))
    with pytest.raises(chunked.StoreError, match="checksum"):
        flows.cov(tmp_path / "a.zarr", **one)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool"])
def test_small_integers_are_exact(dtype, anywhere):
    """The oracle is in Python's integers. Some columns are near their limit, and hardly vary."""
    values = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, (2100, 100))
    values[:, :2], values[7, 1], values[:, 80] = 128, 129, 255
    values = values.astype(dtype)
    result = flows.cov(values, **within("512KiB", anywhere))
    whole, rows = values.astype("int64"), len(values)
    sums = whole.sum(axis=0)
    expected = (rows * (whole.T @ whole) - np.outer(sums, sums)) / (rows * (rows - 1))
    spreads = np.sqrt(np.diag(expected))
    assert (np.abs(result.to_numpy() - expected) <= 1e-15 * np.outer(spreads, spreads)).all()
    uncentred = flows.cov(values, center=False, ddof=0, **anywhere).to_numpy()
    np.testing.assert_array_equal(uncentred, whole.T @ whole / rows)


@pytest.mark.gpu
def test_integer_sums_do_not_overflow(one):
    values = np.full((140_000, 64), -128, "int8")
    found = flows.cov(values, center=False, ddof=0, **one).to_numpy()
    np.testing.assert_array_equal(found, 128.0**2)


@pytest.mark.parametrize(("corr", "most"), [(False, 128), (True, 3), (True, 128)])
def test_pairwise_integers(corr, most, one, tmp_path):
    """Squares of more than 11 from the middle are not int8, so that case is in float64."""
    random = np.random.default_rng(0)
    calls = random.integers(0, most, (500, 40), "int8")
    calls[random.random(calls.shape) < 0.3], calls[:, 5], calls[1:, 6] = -1, -1, -1
    calls[:, 7] = np.where(calls[:, 8] < 0, 0, most - 1)
    frame = pd.DataFrame(np.where(calls < 0, np.nan, calls))
    options = {"na_values": -1, "missing": "pairwise", "corr": corr, **one}
    first = flows.cov(calls[:200], tmp_path / "first.zarr", **options)
    for result in (flows.cov(calls, **options), flows.cov(calls[200:], start=first, **options)):
        expected = frame.corr() if corr else frame.cov()
        np.testing.assert_allclose(result.to_numpy(), expected, rtol=1e-11, atol=1e-11)
        np.testing.assert_allclose(result.variances, frame.var(), rtol=1e-13)
    assert "exactly" in str(flows.plan(flows.cov, calls, **options))
