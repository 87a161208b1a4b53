"""Small made-up files, under the names that the manual's examples use."""

import numpy as np
import pandas as pd

from outcore import flows
from tests.support import plain_zarr

_random = np.random.default_rng(0)

SAMPLES = _random.normal(size=(60, 8))
PEOPLE = pd.DataFrame(SAMPLES[:, :3], columns=["height", "weight", "age"])
TODAY = _random.normal(size=(20, 8))
GENES = _random.normal(size=(12, 9))
LABELS = np.arange(60) % 3
WINE = pd.DataFrame(SAMPLES[:, :3], columns=["alcohol", "ash", "hue"]).assign(cultivar=LABELS)
_ids = [*range(40), 4037]
EDGES = np.r_[np.c_[_ids, np.roll(_ids, 1)], _random.integers(0, 40, (80, 2))]
EVENTS = pd.DataFrame(
    {
        "user": _random.choice(["ann", "bob", "cy"], 60),
        "time": pd.Timestamp("2026-01-15") + pd.to_timedelta(_random.permutation(60), "D"),
        "url": _random.choice(["/", "/about", "/news"], 60),
    }
)


def _edges(rows):
    return pd.DataFrame(rows, columns=["source", "target"])


def write_files(folder):
    """What every page may read."""
    for name in "edges", "added", "removed", "logs/2026-01":
        (folder / name).mkdir(parents=True)
    arrays = {"samples.zarr": SAMPLES, "x.zarr": SAMPLES, "keys.zarr": LABELS}
    for name, values in arrays.items():
        plain_zarr(folder / name, values, values.shape)
    for name, values in {"samples.npy": SAMPLES, "labels.npy": LABELS}.items():
        np.save(folder / name, values)
    np.savetxt(folder / "edges.txt.gz", EDGES, "%d")
    new, gone = _edges([[3, 99], [99, 30]]), _edges(EDGES[:2])
    roads = {"from": ["Lyon", "Dijon"], "to": ["Dijon", "Paris"], "km": [195, 315]}
    tables = {
        "added/1.csv": new,
        "conflicts.csv": _edges(EDGES),
        "edges/0.parquet": _edges(EDGES),
        "events.parquet": EVENTS,
        "genes.csv": pd.DataFrame(GENES).add_prefix("s").assign(gene=[*"abcdefghijkl"]),
        "gone.csv": gone,
        "logs/2026-01/a.csv.gz": EVENTS,
        "new.csv": new,
        "pages.csv": pd.DataFrame({"id": [3, 30], "title": ["Home", "News"]}),
        "removed/1.csv": gone,
        "roads.csv": pd.DataFrame(roads),
        "today.parquet": pd.DataFrame(TODAY).rename(columns=str),
        "wine.parquet": WINE,
    }
    for name, table in tables.items():
        write = table.to_parquet if name.endswith(".parquet") else table.to_csv
        write(folder / name, index=False)


def _write_scientific_files():
    import anndata
    import scipy.sparse
    import xarray as xr

    counts = scipy.sparse.csr_matrix(np.rint(SAMPLES[:, :4] ** 2))
    obs = pd.DataFrame({"cell_type": LABELS, "depth": range(60)}, [f"c{n}" for n in range(60)])
    genes = pd.DataFrame(index=["CD3E", "LYZ", "NKG7", "MS4A1"])
    extras = {"layers": {"counts": counts}, "obsm": {"X_pca": SAMPLES}}
    anndata.AnnData(counts, obs, genes, **extras).write_h5ad("cells.h5ad")
    axes = {"time": pd.date_range("2020-01-01", periods=60), "lat": [0, 10], "lon": [0, 100, 200]}
    field = xr.DataArray(SAMPLES[:, :6].reshape(60, 2, 3), axes, name="sst")
    field.to_netcdf("sst.nc", engine="h5netcdf")
    calls = ("variants", "samples", "ploidy"), (SAMPLES > 0).astype("int8").reshape(8, 30, 2)
    xr.Dataset({"call_genotype": calls}).to_zarr("calls.vcz", zarr_format=2)


def make_stores(page):
    """What one page reads and does not make itself. Returns any names that its prose defines."""
    graphs = {"coloring": "mesh", "faults": "graph", "layouts": "web", "updates": "web"}
    if page in graphs:
        flows.import_graph(EDGES, f"{graphs[page]}.zarr")
    if page == "matrices":
        _write_scientific_files()
    if page in ("formats", "outputs"):
        flows.cov(PEOPLE, "cov.zarr")
    return {"graph": "edges.txt.gz"} if page == "gimv" else {}
