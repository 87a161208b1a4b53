"""AnnData and HDF5, as files and as objects."""

import dask.array
import h5py
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
import scipy.sparse

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
KINDS = {"csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix, "dense": np.asarray}
COUNTS = np.random.default_rng(0).poisson(0.3, (300, 6)).astype("float64")
GENES = ["CD3E", "TBCE", "MS4A1", "TBCE-1", "LYZ", "NKG7"]
OBS = pd.DataFrame(
    {
        "type": pd.Categorical(np.resize(np.array(["T", "B", "NK", None], object), 300)),
        "depth": np.arange(300),
    },
    index=[f"cell{number}" for number in range(300)],
)
FRAME = pd.DataFrame(COUNTS, OBS.index, GENES)


def cells_as(form, kind, folder):
    genes = pd.DataFrame(index=[name.removesuffix("-1") for name in GENES])
    cells = anndata.AnnData(KINDS[kind](COUNTS), OBS.copy(), genes)
    cells.layers["double"], cells.obsm["X_pca"] = KINDS[kind](2 * COUNTS), COUNTS[:, :2].copy()
    if form == "object":
        return cells
    if form == "zarr":
        cells.write_zarr(folder / "cells.zarr")
        return folder / "cells.zarr"
    cells.write_h5ad(path := folder / "cells.h5ad", compression="gzip" if form == "gzip" else None)
    return anndata.read_h5ad(path, backed="r") if form == "backed" else path


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        *[("h5ad", kind) for kind in KINDS],
        *[("object", kind) for kind in KINDS],
        *[(form, "csr") for form in ("zarr", "gzip", "backed")],
        ("gzip", "dense"),
    ],
)
def test_genes_classes_and_filters(form, kind, one, tmp_path):
    cells = cells_as(form, kind, tmp_path)
    found = flows.cov(cells, layer="double", **within("4MiB", one)).to_pandas()
    pd.testing.assert_frame_equal(found, 4 * FRAME.cov())

    where, genes = ["depth >= 40", "type != NK"], ["LYZ", "CD3E"]
    found = flows.cov(cells, by="type", where=where, columns=genes, **one)
    kept = (OBS["depth"] >= 40) & OBS["type"].isin(["T", "B"])
    expected = FRAME[kept][genes].groupby(OBS["type"], observed=True).cov()
    assert found.classes == ("B", "T")
    np.testing.assert_allclose(found.to_pandas(), expected)


def test_an_embedding_in_zarr_has_the_cells_columns(one, tmp_path):
    found = flows.cov(cells_as("zarr", "csr", tmp_path) / "obsm/X_pca", where="depth < 9", **one)
    np.testing.assert_allclose(found, np.cov(COUNTS[:9, :2].T))


def test_members_labels_and_mistakes(one, tmp_path):
    path = cells_as("h5ad", "csr", tmp_path)
    np.testing.assert_allclose(flows.cov(path / "obsm/X_pca", **one), np.cov(COUNTS[:, :2].T))
    assert flows.info(path / "layers/double")["names"] == GENES
    assert flows.info(path, where=pc.field("depth") < 7)["rows"] == 7
    assert flows.cov(path, variables="rows", where="depth < 3", **one).names == tuple(OBS.index[:3])
    reversed_types = OBS["type"][::-1]
    assert flows.cov(path, by=reversed_types, **one).means[0] == pytest.approx(COUNTS[1::4].mean(0))
    weighted = flows.cov(path, weights="depth", **one)
    np.testing.assert_allclose(weighted, np.cov(COUNTS.T, aweights=OBS["depth"]))
    for options, message in [
        ({"layer": "counts"}, "no layer 'counts'.*'X', 'double'"),
        ({"by": "kind"}, "no column 'kind'.*'type'"),
        ({"where": "kind = T"}, "no column 'kind'"),
        ({"observations": "obs"}, "--variables rows"),
        ({"na_values": -1}, "dense arrays"),
    ]:
        with pytest.raises(InputError, match=message):
            flows.cov(path, **options, **one)
    with pytest.raises(InputError, match="--layer is for AnnData"):
        flows.cov(COUNTS, layer="X", **one)


def test_raw_and_lazy_blocks(one, tmp_path):
    cells = cells_as("object", "csr", tmp_path)
    cells.raw = cells.copy()
    cells = cells[:, :2].copy()
    cells.write_h5ad(tmp_path / "a.h5ad")
    for data in (cells, tmp_path / "a.h5ad"):
        pd.testing.assert_frame_equal(flows.cov(data, layer="raw", **one).to_pandas(), FRAME.cov())
    blocks = dask.array.from_array(COUNTS, (100, 4)).map_blocks(scipy.sparse.csr_matrix)
    stored = flows.import_matrix(blocks, tmp_path / "x.zarr", **one)
    assert flows.info(stored)["entries"] == np.count_nonzero(COUNTS)
    np.testing.assert_array_equal(stored, COUNTS)


def test_neighbours_are_a_graph(one, tmp_path):
    cells = anndata.AnnData(np.zeros((3, 1)))
    cells.obsp["near"] = scipy.sparse.csr_matrix([[0, 2.0, 0], [0, 0, 3], [0, 0, 0]])
    cells.write_h5ad(tmp_path / "a.h5ad")
    found = flows.sssp(tmp_path / "a.h5ad/obsp/near", source=0, **one).to_arrow()
    assert found[1].to_pylist() == [0, 2, 5]


def test_any_hdf5_dataset(one, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["runs/big-endian"], file["keys"] = COUNTS.astype(">f8"), [3, 1, 2]
        file.create_dataset("packed", data=COUNTS.astype("int16"), chunks=(7, 4), compression="lzf")
        file["packed"].attrs["scale_factor"] = 0.5
        file.create_dataset("unwritten", (3, 2), "f8", fillvalue=1.5, compression="gzip")
        file["outside"] = h5py.ExternalLink(str(tmp_path / "b.h5"), "x")
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["x"] = COUNTS
    for data in (path / "runs/big-endian", tmp_path / "b.h5"):
        np.testing.assert_allclose(flows.cov(data, **one), FRAME.cov())
    np.testing.assert_allclose(flows.cov(path, layer="packed", **one), FRAME.cov() / 4)
    assert flows.sort(path / "keys", **one).to_numpy().tolist() == [1, 2, 3]
    assert flows.cov(path / "unwritten", **one).means.tolist() == [1.5, 1.5]
    for name, message in [
        ("", "holds 'keys', 'outside'"),
        ("no", "no 'no'"),
        ("outside", "other f"),
    ]:
        with pytest.raises(InputError, match=message):
            flows.info(path / name)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="cannot be opened as HDF5"):
        flows.info(path / "keys")
