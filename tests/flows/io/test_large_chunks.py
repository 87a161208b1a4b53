"""Arrays whose compressed chunks are large for the budget."""

import re

import h5py
import numpy as np
import pytest

from outcore import flows
from outcore.chunked import BudgetError
from outcore.chunked.formats.groups._deflated import _Chunks
from tests.faults.test_resuming import stop
from tests.support import plain_zarr

VALUES = np.random.default_rng(0).integers(0, 99, (3000, 10, 20)).astype("float32")
MATRIX = VALUES.reshape(3000, 200).astype("float64")


def saved(folder, values, chunks, **attributes):
    with h5py.File(folder / "field.h5", "w") as file:
        settings = {"chunks": chunks, "compression": "gzip", "compression_opts": 1, "shuffle": True}
        file.create_dataset("field", data=values, **settings).attrs.update(attributes)
    return folder / "field.h5"


def least(flow, path, **options):
    """The options, with the budget that refusals name."""
    memory = "1MiB"
    while True:
        try:
            flows.plan(flow, path, memory=memory, **options)
        except BudgetError as refusal:
            memory = re.search(r"--memory (\S+iB)", str(refusal))[1]
        else:
            return options | {"memory": memory}


def stages(flow, path, **options):
    return [stage["name"] for stage in flows.plan(flow, path, **options).to_dict()["stages"]]


@pytest.mark.parametrize("chunks", [(3000, 10, 20), (1600, 10, 20), (3000, 6, 20), (3000, 10, 12)])
@pytest.mark.parametrize("workers", [1, 3])
def test_a_chunk_is_inflated_only_a_few_times(chunks, workers, three, tmp_path, monkeypatch):
    path, corners, inflate = saved(tmp_path, VALUES, chunks), [], _Chunks._inflated
    monkeypatch.setattr(
        _Chunks, "_inflated", lambda own, at: corners.append(at) or inflate(own, at)
    )
    options = {"observations": 0, "dtype": "float64", "workers": workers, **three}
    result = flows.cov(path, **least(flows.cov, path, **options))
    np.testing.assert_allclose(result.to_numpy(), np.cov(MATRIX.T), atol=1e-9)
    assert 1 <= max(map(corners.count, corners)) <= 6


def test_the_copy_is_unpacked_and_picked_as_the_file_would_be(one, tmp_path):
    codes = MATRIX.astype("int16")
    path = saved(tmp_path, codes, codes.shape, scale_factor=0.5, _FillValue=np.int16(7))
    options = least(flows.cov, path, columns=[5, 3], missing="drop", **one)
    assert "decompress input" in stages(flows.cov, path, **options)
    rows = codes[:, [5, 3]]
    expected = np.cov(rows[(rows != 7).all(axis=1)].T / 2)
    np.testing.assert_allclose(flows.cov(path, **options).to_numpy(), expected)


def test_zarr_is_copied_too_but_only_under_a_small_budget(one, tmp_path):
    path = plain_zarr(tmp_path / "in.zarr", MATRIX, MATRIX.shape)
    assert "decompress input" not in stages(flows.cov, path, memory="1GiB", **one)
    options = least(flows.cov, path, **one)
    assert "decompress input" in stages(flows.cov, path, **options)
    stop(1, flows.cov, path, tmp_path / "out.zarr", **options)
    result = flows.cov(path, tmp_path / "out.zarr", **options | {"memory": "1GiB"})
    np.testing.assert_allclose(result.to_numpy(), np.cov(MATRIX.T), atol=1e-9)
    assert result.report.units_resumed


def test_both_inputs_may_be_copied(one, tmp_path):
    first = plain_zarr(tmp_path / "first.zarr", MATRIX, MATRIX.shape)
    second = plain_zarr(tmp_path / "second.zarr", MATRIX[::-1], MATRIX.shape)
    options = least(flows.cov, first, against=second, **one)
    assert stages(flows.cov, first, **options).count("decompress input") == 2
    expected = np.cov(MATRIX.T, MATRIX[::-1].T)[:200, 200:]
    np.testing.assert_allclose(flows.cov(first, **options).to_numpy(), expected, atol=1e-9)
