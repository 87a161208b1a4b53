from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from fastcrc.crc32 import iscsi as crc32c

from outcore.chunked.fs._s3 import S3Path
from outcore.clusters.memory._budget import Budget
from outcore.clusters.resume._checkpoints import SavedState
from outcore.clusters.resume._record import Record


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1, float("inf"), "\udcff é", b"\xff", 1 - 2j],
        {(1, 2): {"tuple": [3]}, 4: frozenset("a"), "set": {5}},
        (Counter("aab"), range(1, 9, 2), slice(None, 3), Path("a b/c")),
        [np.float64(0.1), np.uint64(2**64 - 1), np.dtype("datetime64[ms]")],
        [pa.timestamp("us", "Europe/Berlin"), pa.field("a", pa.decimal128(9, 2), False)],
        SavedState(S3Path(("bucket", "key")), Budget(1, None, 2, 3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_entry_comes_back_with_its_types(value, tmp_path):
    Record(tmp_path).put("entry", value)
    assert repr(Record(tmp_path).get("entry")) == repr(value)


@pytest.mark.parametrize(
    "name", ["os:getcwd", "outcore.chunked.fs._files:remove", "outcore.no:One"]
)
def test_an_entry_calls_no_function(name, tmp_path):
    text = f'{{"{name}": []}}'.encode()
    (tmp_path / "entry").write_bytes(text + crc32c(text).to_bytes(4, "little"))
    assert Record(tmp_path).get("entry", "absent") == "absent"
