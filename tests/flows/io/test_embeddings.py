"""Columns of lists, and floats of 16 bits."""

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorstore

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

VECTORS = np.random.default_rng(0).integers(-100, 100, (400, 5)) / 4


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        (pa.list_(pa.float32()), "float32"),
        (pa.list_(pa.float16(), 5), "float16"),
        (pa.large_list(pa.int16()), "float64"),
    ],
)
def test_a_list_is_that_many_variables(kind, stored, one, tmp_path):
    values = (4 * VECTORS).astype(kind.value_type.to_pandas_dtype())
    table = pa.table({"text": ["a"] * 400, "vector": pa.array(list(values), kind)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=150)
    matrix = flows.import_matrix(tmp_path / "a.parquet", tmp_path / "a.zarr", **within("4MiB", one))
    assert (matrix.dtype, matrix.names) == (stored, None)
    np.testing.assert_array_equal(matrix, values)
    np.testing.assert_allclose(flows.cov(table, **one), np.cov(4 * VECTORS.T), rtol=1e-5)


def test_lists_beside_other_columns(one):
    frame = pd.DataFrame({"score": VECTORS[:, 0], "v": list(VECTORS[:, 1:3]), "kind": [0, 1] * 200})
    frame.loc[3, "v"] = None
    result = flows.cov(frame, by="kind", missing="drop", where="score < 99", **one)
    assert result.names == ("score", "v[0]", "v[1]")
    np.testing.assert_allclose(result[1], np.cov(np.delete(VECTORS[1::2, :3], 1, axis=0).T))
    storage = pa.array(list(VECTORS[:, :4]), pa.list_(pa.float64(), 4))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float64(), (2, 2)), storage)
    stored = flows.import_matrix(pa.table({"t": tensors}), **one)
    np.testing.assert_array_equal(stored, VECTORS[:, :4])
    with pytest.raises(InputError, match="'v' has lists of 2 and of 1 numbers"):
        flows.cov(pa.table({"v": [[1.0, 2.0], [3.0]]}), **one)


@pytest.mark.parametrize("driver", [None, "zarr", "zarr3"])
def test_bfloat16(driver, one, tmp_path):
    data = VECTORS.astype(ml_dtypes.bfloat16)
    if driver:
        place = {"driver": driver, "kvstore": {"driver": "file", "path": str(tmp_path / "x.zarr")}}
        array = tensorstore.open(place, create=True, dtype=data.dtype, shape=data.shape).result()
        array[...], data = data, tmp_path / "x.zarr"
    result = flows.cov(data, **one)
    assert result.dtype == "float32"
    np.testing.assert_allclose(result, np.cov(VECTORS.T), rtol=1e-6)
    assert flows.plan(flows.cov, data, **one).read_bytes == 2 * VECTORS.size
