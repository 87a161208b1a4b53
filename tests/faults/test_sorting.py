"""A table's sort that is stopped, or whose runs are damaged."""

import gzip

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import StoreError
from tests.faults.test_resuming import stop
from tests.support import within

KEYS = np.random.default_rng(0).permutation(90_000)


@pytest.fixture
def paths(tmp_path):
    """One compressed file, which cannot be cut. Its last key needs a wider type."""
    text = "\n".join(["key", *map(str, KEYS), "0.5"])
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    return tmp_path / "t.csv.gz", tmp_path / "o.parquet"


def test_a_long_piece_resumes_from_its_checkpoint(paths, one):
    if one["device"] == "gpu":
        pytest.skip("the disk fills up only in this process")
    stop(3, flows.sort, *paths, **within("1MiB", one))
    result = flows.sort(*paths, **within("1MiB", one))
    assert result.report.units_resumed and result.report.facts["merges"] > 1
    np.testing.assert_array_equal(result.to_numpy(), np.sort([*KEYS, 0.5]))


def test_a_damaged_run_is_never_merged(paths, one, tmp_path):
    def interrupt(event):
        if event.stage != "sort runs":
            raise KeyboardInterrupt

    options = {"types": "key=float64", **within("1MiB", one)}
    with pytest.raises(KeyboardInterrupt):
        flows.sort(*paths, progress=interrupt, **options)
    for file in tmp_path.glob("*.partial/*/scratch/runs-*/*/*"):
        content = bytearray(file.read_bytes())
        content[-1] ^= 1
        file.write_bytes(content)
    with pytest.raises(StoreError, match="was damaged"):
        flows.sort(*paths, **options)
    assert flows.sort(*paths, **options).rows == len(KEYS) + 1
