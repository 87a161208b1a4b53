"""Our kernels on data on the card, centring and splitting included, beside one cuBLAS SYRK."""

import time

import numpy as np

from tests.bench.harness import verdict

SIDE = 2048


def run(bench):
    if bench.device != "gpu":
        raise SystemExit("this benchmark needs --device gpu")
    xp, (rows, columns) = bench.xp, bench.pick((16_384, 32_768), None, (4096, 4096))
    for dtype in ("float32", "float64"):
        values = xp.random.default_rng(0).standard_normal((rows, columns), dtype)
        values -= values.mean(axis=0)
        whole, ours = xp.zeros((columns, columns), dtype), Tiles(xp, values)
        seconds = [on_card(xp, work) for work in (ours.run, lambda: syrk(values, whole))]  # noqa: B023
        expected = values[:, -SIDE:].astype("float64").T @ values[:, :SIDE].astype("float64") / rows
        errors = [
            float(abs(found - expected).max())
            for found in (ours.corner(), whole[-SIDE:, :SIDE] / rows)
        ]
        rates = (rows * columns * columns / each / 1e12 for each in seconds)
        print(
            f"{rows:,} x {columns:,} {dtype}: {next(rates):.0f} TFLOP/s, cuBLAS {next(rates):.0f}"
        )
        assert max(errors) < (1e-5 if dtype == "float32" else 1e-12)
        verdict(*seconds, "cuBLAS SYRK")


def on_card(xp, work):
    """The quickest of three runs, after one that compiles."""
    seconds = []
    for _ in range(4):
        xp.cuda.Device().synchronize()
        started = time.perf_counter()
        work()
        xp.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - started)
    return min(seconds[1:])


def syrk(values, out):
    """The lower triangle of `values.T @ values`, in one call."""
    from cupy.cuda import cublas, device

    one, zero = np.ones(1, values.dtype), np.zeros(1, values.dtype)
    (rows, columns), call = values.shape, cublas.ssyrk if values.itemsize == 4 else cublas.dsyrk
    shape = cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, columns, rows
    operands = one.ctypes.data, values.data.ptr, columns, zero.ctypes.data, out.data.ptr, columns
    call(device.get_cublas_handle(), *shape, *operands)


class Tiles:
    """One panel's trip through the kernels, as a unit of the flow makes it."""

    def __init__(self, xp, values):
        from outcore.flows.linalg.covariance import _gpu

        (rows, columns), self.xp, self.kernels, self.values = values.shape, xp, _gpu, values
        self.strips = columns // SIDE
        self.tiles = xp.empty((self.strips * (self.strips + 1) // 2, SIDE, SIDE), values.dtype)
        self.panel, self.moments = (
            xp.empty((rows + 1, columns), values.dtype),
            xp.empty((7, columns)),
        )
        halves = xp.empty((self.strips * (values.itemsize == 4), 4 * (rows + 1), SIDE), "float16")
        work = xp.empty((1, 1, 1), values.dtype)
        self.products = _gpu.make_products(self.moments, work, halves, SIDE)

    def run(self):
        self.tiles.fill(0)
        self.moments.fill(0)
        self.kernels.centre(self.values, self.values[0], self.moments, 0, True, self.panel)
        self.products.prepare(self.panel, False)
        rows = [self.tiles[i * (i + 1) // 2 :][: i + 1] for i in range(self.strips)]
        groups = [(i, 0, row) for i, row in enumerate(rows)]
        list(self.products.add(self.panel, groups))

    def corner(self):
        out, strips = self.xp.empty((SIDE, SIDE)), (self.moments[:, -SIDE:], self.moments[:, :SIDE])
        self.kernels.finish(
            self.tiles[-self.strips], *strips, False, len(self.values), "below", out
        )
        return out
