"""PCA of sparse cells, of genotypes, and of a dense matrix beside its peer on each device.

`--only dense` leaves out the peer, and `--only 'dense|peer'` keeps it.
"""

from functools import cache, partial

import dask
import dask.array as da
import numpy as np
from distributed import Client

from outcore import clusters, flows
from outcore.chunked.arrays import open_plain
from tests.bench.cov import peer_cluster, strip_checksums
from tests.bench.harness import remove, stage_times, timed, verdict
from tests.bench.matrices import Cells, Decaying, Genotypes
from tests.support import to_host

_MOST_ITERATIONS = 30


def run(bench):
    for name, make, measure in [
        ("sparse", cells, of_cells),
        ("genotypes", genotypes, of_genotypes),
        ("dense", decaying, beside_dask if bench.device == "gpu" else beside_scikit_learn),
    ]:
        if bench.wants(name):
            data = make(bench)
            data.store()
            measure(data)
            remove(data.path)


def cells(bench):
    return Cells(bench, *bench.pick((1_300_000, 20_000), (100_000, 2000), (5000, 600)))


def genotypes(bench):
    return Genotypes(bench, *bench.pick((50_000, 400_000), (2000, 40_000), (600, 5000)))


def decaying(bench):
    return Decaying(bench, *bench.pick((262_144, 32_768), (131_072, 1024), (4096, 600)))


def ours(data, memory, gpu_memory, **options):
    """The seconds, and the result, whose residuals are then measured anew."""
    bench, out = data.bench, data.bench.folder / "pca.zarr"
    print(
        f"{options['components']} components of {data.rows:,} x {data.columns:,} {data.path.stem}"
    )
    options |= {"device": bench.device, "memory": memory, "gpu_memory": gpu_memory}
    with clusters.connect(device=bench.device), stage_times() as progress:
        flows.pca(np.eye(8), device=bench.device)  # loads the libraries
        seconds, result = timed(
            "outcore", lambda: flows.pca(data.path, out, progress=progress, **options), out, runs=2
        )
    facts = result.facts
    print(
        f"  by {facts['method']}, {facts['passes']} passes, {facts['iterations']} iterations",
        flush=True,
    )
    worst = data.worst_residual(result.components, facts["standardize"])
    print(
        f"  worst residual: {result.residuals.max():.1e} reported, {worst:.1e} in float64",
        flush=True,
    )
    assert worst < facts["tol"]
    return seconds, result


def of_cells(data):
    ours(data, "8GiB", "8GiB", components=50)


def of_genotypes(data):
    ours(data, data.bench.pick("32GiB", "1GiB", "1GiB"), "16GiB", components=10, standardize=True)


def beside_dask(data):
    """The peer holds the whole input on the card, and is given the fewest iterations that do."""
    xp = data.bench.xp
    seconds, result = ours(data, "8GiB", "8GiB", components=50)
    if not data.bench.wants("peer"):
        return None
    strip_checksums(open_plain(data.path))

    def with_dask(iterations):
        values = da.from_zarr(str(data.path), chunks=(4 * data.height, data.columns))
        values = values.map_blocks(xp.asarray, meta=xp.empty((0, 0), "float32")).persist()
        centred = values - values.mean(axis=0).persist()
        settings = {"n_power_iter": iterations, "n_oversamples": 150, "iterator": "QR"}
        with dask.config.set({"array.backend": "cupy"}):
            settings["seed"] = da.random.RandomState(0)
        return to_host(da.linalg.svd_compressed(centred, 50, compute=True, **settings)[2].compute())

    def attempt(iterations):
        label = f"svd_compressed, {iterations} iterations"
        peer, vectors = timed(label, partial(with_dask, iterations))
        print(f"  worst residual: {(worst := data.worst_residual(vectors)):.1e}", flush=True)
        return peer, worst

    with peer_cluster(data.bench.device) as cluster, Client(cluster):
        fewest = fewest_iterations(attempt, result.facts["tol"])
    if fewest is None:
        return print("svd_compressed did not reach that accuracy.")
    return verdict(seconds, fewest, "svd_compressed")


def fewest_iterations(attempt, tol):
    """The seconds of the quickest attempt that is accurate enough, or None.

    The residual falls geometrically, so two attempts say about how many iterations it takes.
    """
    attempt = cache(attempt)
    first, second = attempt(2)[1], attempt(4)[1]
    pace = min(np.log(second / first) / 2, -0.05)
    iterations = int(np.clip(4 + np.ceil(np.log(tol / second) / pace), 1, _MOST_ITERATIONS))
    while attempt(iterations)[1] >= tol:
        if (iterations := iterations + 1) > _MOST_ITERATIONS:
            return None
    while iterations and attempt(iterations - 1)[1] < tol:
        iterations -= 1
    return attempt(iterations)[0]


def beside_scikit_learn(data):
    """Each may hold a quarter of the input. The peer's batch takes several times its size."""
    from sklearn.decomposition import IncrementalPCA

    budget = max(8 << 20, data.rows * data.columns)
    seconds, result = ours(data, budget, None, components=50)
    if not data.bench.wants("peer"):
        return
    source, height = open_plain(data.path), data.rows // 16

    def incrementally():
        model = IncrementalPCA(50, copy=False)
        for start in range(0, data.rows, height):
            source.read(batch := np.empty((height, data.columns), "float32"), start)
            model.partial_fit(batch)
        return model

    peer, model = timed(f"IncrementalPCA, {height:,} rows at a time", incrementally)
    print(f"  worst residual: {data.worst_residual(model.components_):.1e}")
    np.testing.assert_allclose(model.explained_variance_[:10], result.explained_variance[:10], 1e-2)
    verdict(seconds, peer, "IncrementalPCA")
