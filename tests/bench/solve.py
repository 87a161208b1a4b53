"""Solving with a stored float32 covariance, beside factoring the whole of it in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from outcore import clusters, flows
from outcore.chunked.arrays import ChunkedArray, save_array, spans
from outcore.chunked.stores import finish_matrix
from outcore.flows.linalg.dense import dense_kernels
from tests.bench.harness import stage_times, timed
from tests.support import to_host


def run(bench):
    store(bench)
    measure(bench)


def bands(bench):
    """The covariance of 64 factors and noise. Its entries are exact, so it is exactly symmetric."""
    xp, size = bench.xp, bench.pick(65_536, 8192, 3000)
    loadings = xp.random.default_rng(0).integers(-8, 9, (size, 64)).astype("float32") / 64
    for start, stop in spans(0, size, 2048):
        band = loadings[start:stop] @ loadings.T
        band[xp.arange(stop - start), xp.arange(start, stop)] += 1
        yield start, band


def store(bench):
    """As `cov` would have written it."""
    path, size = bench.folder / "cov.zarr", bench.pick(65_536, 8192, 3000)
    array = ChunkedArray.new(path / "values", (size, size), (2048, 2048), np.dtype("float32"))
    lefts = range(0, size, 2048)
    with ThreadPoolExecutor(16) as threads:
        for start, band in bands(bench):
            tiles = (to_host(band[:, left : left + 2048]) for left in lefts)
            list(threads.map(array.write, tiles, [start] * len(lefts), lefts))
    array.write_metadata()
    save_array(path / "counts", np.full(size, 10**6))
    finish_matrix(path, None, {"flow": "cov", "observations": 10**6, "missing": "propagate"})
    bench.free_device()


def measure(bench):
    xp, path, out = bench.xp, bench.folder / "cov.zarr", bench.folder / "x.zarr"
    size, budget = bench.pick(65_536, 8192, 3000), bench.pick("8GiB", "256MiB", "32MiB")
    print(f"solve of {size:,} variables, in {budget}")
    rhs = np.random.default_rng(0).standard_normal((size, 1))
    options = {"rhs": rhs, "device": bench.device, "memory": budget, "gpu_memory": budget}
    with clusters.connect(device=bench.device):
        flows.solve(np.eye(64), rhs=np.ones(64), device=bench.device)  # loads the libraries
        with stage_times() as progress:
            work = lambda: flows.solve(path, out, progress=progress, **options)  # noqa: E731
            seconds, result = timed("outcore", work, out, runs=2)

    whole = xp.empty((size, size))
    for start, band in bands(bench):
        whole[start : start + len(band)] = band
    error = np.abs(to_host(whole @ xp.asarray(result[:])) - rhs).max()
    print(f"  worst entry of Ax - b: {error:.1e}")
    assert error < 1e-9
    peer, diagonal = timed("the library's Cholesky", lambda: factor_in_place(bench, whole))
    np.testing.assert_allclose(result.facts["log_determinant"], 2 * np.log(diagonal).sum(), 1e-9)
    print(f"outcore has {peer / seconds:.0%} of the library's rate. Both answers are right.")


def factor_in_place(bench, matrix):
    """Returns the factor's diagonal. On a GPU it takes the lower form, which is the quicker."""
    if bench.device == "cpu":
        return dense_kernels("cpu").cholesky(matrix)
    from cupy.cuda import cublas, cusolver, device

    size, failed = len(matrix), bench.xp.empty(1, "int32")
    given = device.get_cusolver_handle(), cublas.CUBLAS_FILL_MODE_LOWER, size, matrix.data.ptr, size
    work = bench.xp.empty(cusolver.dpotrf_bufferSize(*given))
    cusolver.dpotrf(*given, work.data.ptr, work.size, failed.data.ptr)
    return matrix.diagonal().get()
