"""Covariance of sparse cells x genes from AnnData's Zarr, beside the libraries' own products.

The rows repeat with a period of one shard, so that the input is quick to make. Each is read,
decompressed and multiplied all the same.
"""

import shutil
from itertools import product

import numpy as np
import scipy.sparse
import zarr

from outcore import clusters, flows
from tests.bench.harness import entries_at, in_threads, stage_times, timed, verdict
from tests.support import to_host

DENSITY, CHUNK = 0.05, 250_000


def run(bench):
    period, repeats, genes = bench.pick((25_000, 52, 20_000), (5000, 4, 8000), (500, 2, 1000))
    print(f"covariance of {period * repeats:,} x {genes:,} float32 at {DENSITY:.0%}")
    block = cells(bench, period, genes)
    save(bench.folder / "cells.zarr", block, repeats)
    check = checker(block, repeats)
    with clusters.connect(device=bench.device):
        ours = measure(bench, check)
    peers = {"cuSPARSE": with_cusparse, "dask.array": with_dask}
    if bench.device == "cpu":
        peers = {"SciPy": with_scipy, "NumPy": with_numpy}
    if not (wanted := list(filter(bench.wants, peers))):
        return
    matrix, seconds = in_memory(bench.folder / "cells.zarr"), {}
    way = quickest_way(matrix, period) if bench.device == "gpu" else ()
    for name in wanted:
        seconds[name], result = timed(name, peers[name](matrix, *way))
        check(result, 1e-3)
    verdict(ours, min(seconds.values()), min(seconds, key=seconds.get))


def measure(bench, check, runs=3):
    source, out = bench.folder / "cells.zarr", bench.folder / "cov.zarr"
    budgets = {"memory": "8GiB", "gpu_memory": "8GiB"} if bench.device == "gpu" else {}
    with stage_times() as progress:
        options = {"device": bench.device, "progress": progress, **budgets}
        seconds, result = timed("outcore", lambda: flows.cov(source, out, **options), out, runs)
    check(result, 1e-5)
    return seconds


def cells(bench, rows, genes):
    """Logarithms of counts, each cell scaled by its own depth."""
    xp, random = bench.xp, bench.xp.random.default_rng(0)
    count, gap = round(rows * genes * DENSITY), round(1 / DENSITY)
    places = xp.arange(count) * gap + random.integers(0, gap, count)
    depths = 0.5 + random.random(rows, "float32")
    values = xp.log1p(random.geometric(0.5, count).astype("float32") / depths[places // genes])
    offsets = xp.searchsorted(places, xp.arange(rows + 1) * genes).astype("int32")
    arrays = tuple(map(to_host, (values, (places % genes).astype("int32"), offsets)))
    del places, values
    bench.free_device()
    return scipy.sparse.csr_matrix(arrays, (rows, genes))


def save(path, block, repeats):
    """As anndata writes Zarr 3: shards of zstd chunks of a megabyte."""
    (rows, genes), root = block.shape, zarr.create_group(path)
    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    for name, size in (("obs", rows * repeats), ("var", genes)):
        frame = root.create_group(name, attributes={"_index": "_index", "column-order": []})
        frame.create_array("_index", data=np.arange(size).astype(np.dtypes.StringDType()))
    described = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
    matrix = root.create_group("X", attributes=described | {"shape": (rows * repeats, genes)})
    starts = block.indptr[:-1] + block.nnz * np.arange(repeats)[:, None]
    matrix.create_array("indptr", data=np.append(starts, block.nnz * repeats).astype("int32"))
    for name in ("data", "indices"):
        values, chunks = getattr(block, name), (min(CHUNK, block.nnz),)
        shape = {"shape": (block.nnz * repeats,), "chunks": chunks, "shards": (block.nnz,)}
        matrix.create_array(name, dtype=values.dtype, **shape)[: block.nnz] = values
        shards = [path / "X" / name / "c" / str(number) for number in range(repeats)]
        in_threads(lambda shard: shutil.copy(shard.with_name("0"), shard), shards[1:])


def checker(block, repeats):
    rows, genes = block.shape
    picked = np.arange(0, genes, genes // 64)
    expected = np.cov(block[:, picked].toarray().astype("float64").T, ddof=0)
    expected *= rows * repeats / (rows * repeats - 1)
    spreads = np.sqrt(np.diag(expected))

    def check(result, tolerance):
        is_ours = not isinstance(result, np.ndarray)
        found = (
            entries_at(result.path / "values", picked)
            if is_ours
            else result[np.ix_(picked, picked)]
        )
        error = (np.abs(found - expected) / np.outer(spreads, spreads)).max()
        print(f"  worst of {expected.size:,} sampled entries against float64: {error:.1e}")
        assert error < tolerance

    return check


def centred(products, sums, rows):
    return (products - sums[:, None] * (sums / rows)) / (rows - 1)


def in_memory(path):
    """Peers are timed from the matrix in memory."""
    group = zarr.open_group(path / "X", mode="r")
    arrays = tuple(group[name][:] for name in ("data", "indices", "indptr"))
    return scipy.sparse.csr_matrix(arrays, tuple(group.attrs["shape"]))


def with_scipy(matrix):
    return lambda: centred((matrix.T @ matrix).toarray(), matrix.sum(axis=0).A1, matrix.shape[0])


def with_numpy(matrix):
    matrix = matrix.toarray()
    return lambda: centred(matrix.T @ matrix, matrix.sum(axis=0), len(matrix))


def spgemm(band):
    return (band.T.tocsr() @ band).toarray()


def spmm_by_columns(band):
    return band.T.tocsr() @ band.toarray("F")


def spmm_by_rows(band):
    from cupyx.cusparse import spmm

    return spmm(band.T.tocsr(), band.toarray("C").T, transb=True)


def products_on_card(multiply, band):
    import cupyx.scipy.sparse

    band = cupyx.scipy.sparse.csr_matrix(band)
    return multiply(band), band.sum(axis=0).ravel()


def quickest_way(matrix, period):
    """One of cuSPARSE's products, and the rows of a band. SpGEMM keeps memory for each product."""
    ways = [(spgemm, period // 25)]
    ways += product((spmm_by_columns, spmm_by_rows), (period // 5, period))

    def seconds_for_a_row(way):
        multiply, height = way
        label, band = f"  {multiply.__name__} of {height:,} rows", matrix[:height]
        work = lambda: float(products_on_card(multiply, band)[0][0, 0])  # noqa: E731
        return timed(label, work, runs=2)[0] / height

    return min(ways, key=seconds_for_a_row)


def with_cusparse(matrix, multiply, height):
    def work():
        products = sums = 0
        for start in range(0, matrix.shape[0], height):
            own = products_on_card(multiply, matrix[start : start + height])
            products, sums = products + own[0], sums + own[1]
        return to_host(centred(products, sums, matrix.shape[0]))

    return work


def with_dask(matrix, multiply, height):
    """The same products, with the slicing and copying of blocks overlapped by Dask's threads."""
    import cupy
    import dask.array

    blocks = dask.array.from_array(matrix, (height, -1), asarray=False, name=False)

    def both(band):
        return cupy.vstack(products_on_card(multiply, band))[None]

    def work():
        chunks, meta = (1, matrix.shape[1] + 1, matrix.shape[1]), cupy.empty((0, 0, 0), "float32")
        found = blocks.map_blocks(both, new_axis=1, chunks=chunks, meta=meta)
        total = found.sum(axis=0, split_every=2).compute(scheduler="threads", num_workers=2)
        return to_host(centred(total[:-1], total[-1], matrix.shape[0]))

    return work
