"""Large inputs for PCA, made a band of rows at a time, and the check of their components.

A band depends only on its number, so the check makes it again and needs no reader of ours.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outcore.chunked.arrays import ChunkedArray, chunks_for, save_array, spans
from tests.bench.harness import Bench, remove
from tests.support import to_host


@dataclass(frozen=True)
class Generated:
    bench: Bench
    rows: int
    columns: int
    dtype = np.dtype("float32")

    @property
    def height(self):
        return min(self.rows, 2048)

    @property
    def path(self):
        return self.bench.folder / f"{type(self).__name__.lower()}.zarr"

    def bands(self):
        for start, stop in spans(0, self.rows, self.height):
            yield start, self.band(self.bench.xp.random.default_rng(1 + start), stop - start)

    def store(self):
        """In chunks of a band's height."""
        shape = self.rows, self.columns
        chunks = self.height, chunks_for(shape[1:], self.dtype)[1] * 4 // self.dtype.itemsize
        array = ChunkedArray.new(self.path, shape, chunks, self.dtype)
        lefts = range(0, self.columns, array.grain[1])
        with ThreadPoolExecutor(16) as threads:
            for start, band in self.bands():
                pieces = (to_host(band[:, left : left + array.grain[1]]) for left in lefts)
                list(threads.map(array.write, pieces, [start] * len(lefts), lefts))
        array.write_metadata()
        self.bench.free_device()

    def worst_residual(self, vectors, standardize=False):
        """Of these components, against the float64 covariance of the whole input."""
        xp, rows = self.bench.xp, self.rows
        vectors, sums, squares = xp.asarray(vectors, "float64"), 0, 0
        for _, band in self.bands() if standardize else ():
            squares += (band * band).sum(axis=0, dtype="float64")
            sums += band.sum(axis=0, dtype="float64")
        factors = xp.sqrt((rows - 1) / (squares - sums * sums / rows)) if standardize else 1
        scaled, images, sums = vectors * factors, 0, 0
        for _, band in self.bands():
            band = band.astype("float64")
            images += (scaled @ band.T) @ band
            sums += xp.ones(len(band)) @ band
        images = (images - xp.outer(scaled @ sums, sums) / rows) * factors / (rows - 1)
        values = (images * vectors).sum(axis=1)
        worst = float((xp.linalg.norm(images - values[:, None] * vectors, axis=1) / values).max())
        del band, images, scaled
        self.bench.free_device()
        return worst


class Decaying(Generated):
    """Mixtures of 512 factors, whose variances fall as 1 / i, with noise and a mean."""

    @cached_property
    def loadings(self):
        xp, count = self.bench.xp, min(512, self.columns)
        loadings = xp.random.default_rng(0).standard_normal((count, self.columns), "float32")
        return loadings / xp.sqrt(xp.arange(1, count + 1, dtype="float32"))[:, None]

    def band(self, random, rows):
        factors = random.standard_normal((rows, len(self.loadings)), "float32")
        return factors @ self.loadings + random.random((rows, self.columns), "float32")


class Genotypes(Generated):
    """Dosages of 16 populations, whose frequencies have drifted by different amounts."""

    dtype = np.dtype("int8")

    @property
    def height(self):
        return min(self.rows, 512)

    @cached_property
    def frequencies(self):
        xp = self.bench.xp
        random = xp.random.default_rng(0)
        common = 0.1 + 0.8 * random.random(self.columns, "float32")
        drift = xp.linspace(0.02, 0.1, 16, dtype="float32")[:, None]
        return xp.clip(
            common + drift * random.standard_normal((16, self.columns), "float32"), 0.02, 0.98
        )

    def band(self, random, rows):
        chance = self.frequencies[random.integers(0, 16, rows)]
        draws = random.random(chance.shape, "float32")
        return (draws < chance * chance).view("int8") + (draws < chance * (2 - chance)).view("int8")


class Cells(Generated):
    """Log counts of 64 kinds of cell, with one entry in each 20 columns, as AnnData's Zarr."""

    @property
    def height(self):
        return min(self.rows, 4096)

    @cached_property
    def profiles(self):
        xp = self.bench.xp
        return xp.exp(xp.random.default_rng(0).standard_normal((64, self.columns), "float32"))

    def entries(self, random, rows):
        xp, shape = self.bench.xp, (rows, self.columns // 20)
        indices = (20 * xp.arange(shape[1]) + random.integers(0, 20, shape)).astype("int32")
        levels = self.profiles[random.integers(0, 64, (rows, 1)), indices]
        return indices, xp.log1p(1 + 4 * levels * random.random(shape, "float32"))

    def band(self, random, rows):
        xp, (indices, values) = self.bench.xp, self.entries(random, rows)
        band = xp.zeros((rows, self.columns), "float32")
        band[xp.arange(rows)[:, None], indices] = values
        return band

    def store(self):
        import anndata
        import scipy.sparse
        import zarr

        empty = scipy.sparse.csr_matrix((self.rows, self.columns), dtype="float32")
        anndata.io.write_elem(zarr.open_group(self.path, mode="w"), "/", anndata.AnnData(empty))
        each, folder = self.columns // 20, self.path / "X"
        for name in ("indptr", "indices", "data"):
            remove(folder / name)
        save_array(folder / "indptr", each * np.arange(self.rows + 1))
        arrays = [
            ChunkedArray.new(folder / name, (self.rows * each,), (self.height * each,), dtype)
            for name, dtype in [("indices", "int32"), ("data", "float32")]
        ]
        with ThreadPoolExecutor(16) as threads:
            for start, stop in spans(0, self.rows, self.height):
                entries = self.entries(self.bench.xp.random.default_rng(1 + start), stop - start)
                for array, values in zip(arrays, entries, strict=True):
                    threads.submit(array.write, to_host(values).reshape(-1), start * each)
        for array in arrays:
            array.write_metadata()
        self.bench.free_device()
