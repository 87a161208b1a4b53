"""A Matrix store's values in compressed rows, as a group that `anndata.io.read_elem` opens too."""

from pathlib import Path

from ..arrays import ChunkedArray, CsrArray, attributes_of, write_group

SPARSE_ARRAYS = "indptr", "indices", "data"


def open_sparse_values(path: Path) -> CsrArray:
    rows, columns = attributes_of(path)["shape"]
    arrays = (ChunkedArray.open(path / name) for name in SPARSE_ARRAYS)
    return CsrArray.checked(str(path), (rows, columns), *arrays)


def finish_sparse_values(path: Path, shape: tuple[int, ...]) -> None:
    """Once the three arrays have been written under `path`."""
    write_group(path, {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
