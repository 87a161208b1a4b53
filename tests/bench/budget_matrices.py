"""`budget`'s cases for scientific matrices, and for the flows that use a covariance.

Each makes an input of so many bytes, and returns it with what its check needs.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import scipy.stats

from outcore import flows
from tests.bench.harness import save

CHECKED = 8  # variables, or rows


def cases(bench):
    folder, random = bench.folder, np.random.default_rng(0)
    own = {"device": bench.device, "overwrite": True}

    def stored(values):
        return save(folder / "in.zarr", values).path

    def shape_of(values, columns):
        width = min(columns, int(values**0.5))
        return values // width, width

    def factors(shape):
        """Noise, and three directions that stand out of it."""
        signal = random.standard_normal((shape[0], 3), "float32") * np.float32([3, 2, 1])
        loadings = random.standard_normal((3, shape[1]), "float32")
        return signal @ loadings + random.standard_normal(shape, "float32")

    def cells(suffix):
        def make(nbytes):
            import anndata

            rows, columns = shape_of(nbytes // 8 * 20, 4096)
            gaps = random.integers(0, 20, (rows, columns // 20))
            indices = (20 * np.arange(columns // 20) + gaps).astype("int32")
            values = random.random(indices.shape, "float32") * (1 + 9 * (indices < 60))
            starts = indices.shape[1] * np.arange(rows + 1)
            arrays = values.astype("float32").ravel(), indices.ravel(), starts
            matrix, path = scipy.sparse.csr_matrix(arrays, (rows, columns)), folder / f"in{suffix}"
            data = anndata.AnnData(matrix)
            data.write_h5ad(path) if suffix == ".h5ad" else data.write_zarr(path)
            return path, np.cov(matrix[:, :CHECKED].toarray().T)

        return make

    def genotypes(nbytes):
        values = random.integers(0, 3, shape_of(nbytes, 2048), "int8")
        return stored(values), np.cov(values[:, :CHECKED].T)

    def ranked(nbytes):
        values = factors(shape_of(nbytes // 4, 2048))
        return stored(values), scipy.stats.spearmanr(values[:, :CHECKED]).statistic

    def field(nbytes):
        import xarray

        times, places = shape_of(nbytes // 4, 2048)
        values = factors((times, places // 8 * 8))
        array = xarray.DataArray(values.reshape(times, 8, -1), dims=("time", "y", "x"), name="t")
        encoding = {"zlib": True, "complevel": 1, "chunksizes": (32, *array.shape[1:])}
        array.to_netcdf(folder / "in.nc", encoding={"t": encoding})
        return folder / "in.nc", np.cov(values[:, :CHECKED].T)

    def embeddings(nbytes):
        values = factors(shape_of(nbytes // 4, 768))
        lists = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        pq.write_table(pa.table({"embedding": lists}), folder / "in.parquet")
        return folder / "in.parquet", np.cov(values[:, :CHECKED].T)

    def spectrum(columns, turned=False):
        def make(nbytes):
            values = factors(shape_of(nbytes // 4, columns))
            values = np.ascontiguousarray(values.T) if turned else values
            return stored(values), values

        return make

    def projected(nbytes):
        values = factors(shape_of(nbytes // 4, 1024))
        model = flows.pca(values[:256], folder / "model.zarr", components=3, **own)
        return stored(values), (values[:CHECKED] - model.means) @ model.components.T

    def definite(nbytes):
        side = int((nbytes // 4) ** 0.5)
        noise = random.standard_normal((side, side), "float32")
        values, solution = noise + noise.T + np.eye(side, dtype="float32") * side, np.ones(side)
        np.save(folder / "sides.npy", values @ solution)
        return stored(values), solution

    def classes(nbytes):
        rows, columns = shape_of(nbytes // 4, 32 if nbytes < 1 << 20 else 512)
        labels = np.arange(rows) % 2
        values = random.standard_normal((rows, columns), "float32") + np.float32(
            9 * labels[:, None]
        )
        np.save(folder / "labels.npy", labels[:4096])
        flows.cov(values[:4096], folder / "model.zarr", by=folder / "labels.npy", **own)
        return stored(values), labels

    def check_cov(out, expected):
        np.testing.assert_allclose(flows.open(out)[:CHECKED, :CHECKED], expected, atol=1e-4)

    def check_residuals(out, _):
        assert flows.open(out).residuals.max() < 1e-4

    def check_variances(out, values):
        result = flows.open(out)
        scores = values @ result.components.T
        np.testing.assert_allclose(scores.var(axis=0, ddof=1), result.explained_variance, 1e-3)
        check_residuals(out, values)

    def check_start(out, expected):
        np.testing.assert_allclose(flows.open(out).to_numpy()[: len(expected)], expected, atol=1e-2)

    def check_classes(out, labels):
        assert (flows.open(out).to_arrow()["class"].to_numpy() == labels).all()

    cov, pca = ["cov", "out.zarr"], ["pca", "--components", "3", "out.zarr"]
    model = "--model", folder / "model.zarr", "out.zarr"
    yield "cov, sparse AnnData", cov, cells(".zarr"), check_cov
    yield "cov, int8", cov, genotypes, check_cov
    yield "cov, Spearman", ["cov", "--method", "spearman", "out.zarr"], ranked, check_cov
    yield "pca, tall", pca, spectrum(512), check_variances
    yield "pca, wide", pca, spectrum(2048, turned=True), check_variances
    yield "pca, square", pca, spectrum(1 << 30), check_variances
    yield "pca, sparse AnnData", pca, cells(".zarr"), check_residuals
    yield "transform", ["transform", *model], projected, check_start
    yield "solve", ["solve", "--rhs", folder / "sides.npy", "out.zarr"], definite, check_start
    yield "classify", ["classify", *model], classes, check_classes
    if bench.device == "cpu":  # reading files is the host's work on either device
        yield "cov, sparse .h5ad", cov, cells(".h5ad"), check_cov
        yield "cov, NetCDF", ["cov", "--observations", "time", "out.zarr"], field, check_cov
        yield "cov, embeddings", cov, embeddings, check_cov
