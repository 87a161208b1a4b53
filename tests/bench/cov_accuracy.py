"""The worst entry's error over sqrt(Cii Cjj) on hard data, against two passes in float64.

Beside the flow is one float32 SYRK of the same data, centred in float64.
"""

from outcore import clusters, flows
from tests.bench.cov_kernel import syrk
from tests.bench.harness import remove, save
from tests.flows.linalg.hard import KINDS, hard_samples


def run(bench):
    shape, rows = (
        bench.pick((65_536, 2048), (65_536, 512), (4096, 64)),
        bench.pick(10**7, 10**7, 10**5),
    )
    cases = [(kind, *shape) for kind in KINDS] + [(kind, rows, 64) for kind in KINDS[-2:]]
    print(f"{'':34}{'float32':>9}{'no tensor':>11}{'float64':>9}{'one SYRK':>10}")
    worst = [0, 0]
    with clusters.connect(device=bench.device):
        for kind, rows, columns in cases:
            *single, peer = errors(bench, kind, rows, columns, "float32")
            (double,) = errors(bench, kind, rows, columns, "float64")
            label = f"{kind}, {rows:,} x {columns:,}"
            print(
                f"{label:34}{single[0]:9.1e}{single[1]:11.1e}{double:9.1e}{peer:10.1e}", flush=True
            )
            worst = max(worst[0], *single), max(worst[1], double)
    print(f"worst: {worst[0]:.1e} in float32 (limit 1e-5), {worst[1]:.1e} in float64 (limit 1e-12)")
    assert worst[0] <= 1e-5 and worst[1] <= 1e-12


def errors(bench, kind, rows, columns, dtype):
    xp = bench.xp
    values = hard_samples(xp, kind, rows, columns, dtype)
    source = save(bench.folder / "x.zarr", values)
    centred = values.astype("float64") - values[0]
    centred -= centred.mean(axis=0)
    # In short sums, so that the reference is not the less accurate of the two.
    parts = xp.array_split(centred, max(1, rows // 8192))
    expected = sum(part.T @ part for part in parts) / (rows - 1)
    found = [
        xp.asarray(flows.cov(source.path, tensor_cores=tensor, device=bench.device).to_numpy())
        for tensor in (True, False)[: 1 + (dtype == "float32")]
    ]
    if dtype == "float32":
        rounded, product = centred.astype(dtype), xp.zeros((columns, columns), dtype)
        syrk(rounded, product) if bench.device == "gpu" else xp.matmul(
            rounded.T, rounded, out=product
        )
        found.append(product / (rows - 1))
    remove(source.path)
    scale = xp.sqrt(xp.diag(expected))
    return [float(xp.tril(abs(each - expected) / xp.outer(scale, scale)).max()) for each in found]
