"""A column of each kind of Arrow type, with nulls at every depth."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa

MOMENT = dt.datetime(2024, 2, 29, 1, 2, 3, 4000)
POINT = pa.struct([pa.field("x", pa.float32(), False), ("tags", pa.list_(pa.string()))])

PLAIN = {
    "int8": pa.array([-128, None, 127], pa.int8()),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float32": pa.array([0.1, None, -np.inf], pa.float32()),
    "a.b": pa.array([2.0, 5e-324, None]),
    "bool": pa.array([True, None, False]),
    "text": pa.array(["", None, 'é"\\\n\0,']),
    "large": pa.array(["a", "b", None], pa.large_string()),
    "date": pa.array([dt.date.min, None, dt.date.max]),
    "naive": pa.array([MOMENT, None, dt.datetime(9999, 12, 31)], pa.timestamp("ms")),
    "zoned": pa.array([MOMENT, MOMENT, None], pa.timestamp("ns", "Asia/Tokyo")),
}
FLAT = {
    "time": pa.array([dt.time(1, 2, 3), None, dt.time.min], pa.time32("ms")),
    "duration": pa.array([1, None, -5], pa.duration("s")),
    "decimal": pa.array([Decimal("1.50"), None, Decimal("-0.01")]),
    "category": pa.array(["b", None, "a"]).dictionary_encode(),
}
OPAQUE = {
    "binary": pa.array([b"\xff\0", None, b""]),
    "fixed": pa.array([b"ab", None, b"\0\0"], pa.binary(2)),
    "uuid": pa.array([uuid.UUID(int=7).bytes, None, b"\xff" * 16], pa.uuid()),
    "list": pa.array([[1, None], None, []]),
    "deep": pa.array([[[True], None, []], [[None, False]], None]),
    "long": pa.array([["x" * 200, None], [""], ["y" * 20_000]], pa.large_list(pa.string())),
    "pair": pa.array([[1.0, 2.0], [3.0, None], [0.5, 0.0]], pa.list_(pa.float32(), 2)),
    "struct": pa.array([None, {"x": 1, "tags": ["a"]}, {"x": 2, "tags": None}], POINT),
    "map": pa.array([{"a": MOMENT, "b": None}, None, {}], pa.map_(pa.string(), pa.timestamp("us"))),
    "coded": pa.array([["a", "b"], None, ["a"]], pa.list_(pa.dictionary(pa.int32(), pa.string()))),
}
ONLY_ARROW = {
    "gaps": pa.array([None, [1, 2], None], pa.list_(pa.int8(), 2)),
    "view": pa.array([[1], None, [2, 3]], pa.list_view(pa.int16())),
    "runs": pa.RunEndEncodedArray.from_arrays(pa.array([2, 3], pa.int32()), ["a", None]),
    "interval": pa.array([(1, 2, 3), None, (0, 0, -1)], pa.month_day_nano_interval()),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(3, 2, 2)),
    "sparse": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0], pa.int8()), [pa.array([1, 0, None]), pa.array(["", "b", ""])]
    ),
    "dense": pa.UnionArray.from_dense(
        pa.array([1, 0, 1], pa.int8()),
        pa.array([0, 0, 1], pa.int32()),
        [pa.array([5]), pa.array(["a", None])],
    ),
}
