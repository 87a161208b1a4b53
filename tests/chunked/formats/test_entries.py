"""Matrix Market, DIMACS and SciPy's .npz, against SciPy's own reading of them."""

import gzip
import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from outcore.chunked import InputError
from outcore.chunked.arrays._sources import read_all
from outcore.chunked.formats._entries import Dense
from outcore.chunked.formats._open import open_dataset
from tests.chunked.reading import text

BANNER = "%%MatrixMarket matrix coordinate"


def dense(path):
    entries = open_dataset(path)
    return read_all(Dense(entries, 512))


def sparse(seed, shape):
    random = np.random.default_rng(seed)
    return random.integers(-9, 9, shape) * (random.random(shape) < 0.4)


@given(
    seed=st.integers(0, 99),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    field=st.sampled_from(["real", "integer", "pattern"]),
    symmetry=st.sampled_from(["general", "symmetric", "skew-symmetric"]),
    listed=st.booleans(),
)
def test_matrix_market_comes_back(tmp_path, seed, shape, field, symmetry, listed):
    values = sparse(seed, shape if symmetry == "general" else shape[:1] * 2)
    if symmetry != "general":
        values = values + values.T * (1 if symmetry == "symmetric" or field == "pattern" else -1)
    values = {"real": values / 7, "integer": values, "pattern": values != 0}[field]
    if field == "pattern":
        listed, symmetry, values = True, symmetry.removeprefix("skew-"), values.astype(int)
    saved = scipy.sparse.coo_array(values) if listed else values
    scipy.io.mmwrite(tmp_path / "a.mtx", saved, "two\nlines", field, symmetry=symmetry)
    np.testing.assert_array_equal(dense(tmp_path / "a.mtx"), values)


@given(
    seed=st.integers(0, 99),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    format=st.sampled_from(["csr", "csc", "coo"]),
    dtype=st.sampled_from(["float32", "int8", "bool"]),
    compressed=st.booleans(),
)
def test_npz_comes_back(tmp_path, seed, shape, format, dtype, compressed):
    values = sparse(seed, shape).astype(dtype)
    matrix = scipy.sparse.coo_array(values).asformat(format)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix, compressed)
    np.testing.assert_array_equal(dense(tmp_path / "a.npz"), values)


@pytest.mark.parametrize("name", ["a.MTX.gz", "a.txt.gz"])
def test_matrix_market_as_it_is_typed(read, name, tmp_path):
    content = f"\ufeff{BANNER} Real General\r\n%\r\n\r\n 2  9\t2\r\n1  9 -.5 \r\n\r\n2\t1 1E+2"
    path = text(tmp_path, gzip.compress(content.encode()), name)
    assert read(path) == {"source": [1, 2], "target": [9, 1], "weight": [-0.5, 100]}


@pytest.mark.parametrize("count", [1, 2, 4])
def test_dimacs(read, count, tmp_path):
    path = text(tmp_path, f'c a "\nc\np edge 5 {count}\ne 1 2\nc 1 2\nn 3 7\ne  2 1\n', "a.COL")
    assert read(path) == {"source": [1, 2], "target": [2, 1]}
    assert open_dataset(path).network.vertices == range(1, 6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mtx", "", "starts with ''"),
        ("a.mtx", f"{BANNER} complex general\n1 1 1\n1 1 1 1\n", "real, integer or pattern"),
        ("a.mtx", f"{BANNER} real general\n", "ends before"),
        ("a.mtx", f"{BANNER} real general\n2 2\n", "line 2 should declare the size"),
        ("a.mtx", f"{BANNER} real general\n2 2 {10**15}\n1 1 1\n", "more entries than"),
        ("a.mtx", f"{BANNER} real general\n{10**15} 2 1\n1 1 1\n", "more than 4,294,967,295"),
        ("a.mtx", f"{BANNER} real general\n2 2 2\n1 1 1\n", "declares 2 entries, and has 1"),
        ("a.mtx", f"{BANNER} pattern general\n2 2 1\n1 1\n2 2\n", "has more"),
        ("a.mtx", f"{BANNER} real general\n2 3 2\n1 3 1\n3 1 1\n", r"line 4: the entry \(3, 1\)"),
        ("a.mtx", f"{BANNER} real general\n2 2 1\n0 1 1\n", "numbered from 1"),
        ("a.mtx", f"{BANNER} real general\n2 2 1\n1 1 NA\n", "line 3 has an empty field"),
        ("a.mtx", f"{BANNER} real general\n2 2 1\n1 1\n", "line 3 has 2 fields"),
        ("a.mtx", f"{BANNER} real symmetric\n2 3 1\n1 1 1\n", "declares 2 x 3"),
        ("a.mtx", f"{BANNER} real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "both sides"),
        ("a.col", "e 1 2\n", "line 1 should declare the size"),
        ("a.col", "p edge 2 1\ne 1 3\n", r"line 2: the entry \(1, 3\)"),
        ("a.col", "p edge 2 3\ne 1 2\n", "declares 3 edges, and has 1"),
        ("a.col", "p edge 2 1\na 1 2\n", "starts with 'a'"),
        ("a.col", f"p edge 2 {10**15}\ne 1 2\n", "more entries than"),
        ("a.npz", "PK", "not a whole .npz"),
    ],
)
def test_a_bad_file_is_named(read, name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text(tmp_path, content, name))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("this was unpickled",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": np.array([Trap()])}, "its data holds object"),
        ({"format": np.array(Trap())}, "its format holds object"),
        ({"format": "dia"}, "csr or coo"),
        ({"indices": [5]}, r"the entry \(0, 5\)"),
        ({"indptr": [0, 3, 1]}, "indptr does not ascend"),
        ({"shape": [10**15, 2]}, "lengths do not fit"),
    ],
)
def test_a_bad_npz_is_named(changes, message, tmp_path):
    good = {"format": "csr", "shape": [2, 2], "data": [1.0], "indices": [1], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "a.npz", **good | changes)
    with pytest.raises(InputError, match=message):
        dense(tmp_path / "a.npz")


def test_arrays_that_claim_more_than_they_hold(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    np.savez(tmp_path / "a.npz", format="coo", shape=[2, 2])
    with pytest.raises(InputError, match="holds 'format', 'shape'"):
        open_dataset(tmp_path / "a.npz")
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("data.npy", claim.getvalue())
    with pytest.raises(InputError, match="declares 1,000,000,000,000,000 values"):
        open_dataset(tmp_path / "a.npz")
    with pytest.raises(InputError, match=r"a\.npy is not a whole"):
        open_dataset(text(tmp_path, claim.getvalue(), "a.npy"))
