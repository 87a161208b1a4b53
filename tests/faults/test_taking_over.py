"""A job that resumes trusts neither its input's times nor the files that it finds."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from outcore import flows
from outcore.chunked import InputError, StoreError
from tests.faults.test_resuming import stop
from tests.support import plain_zarr, sized, within


@pytest.fixture
def one(three):
    """A worker in this process, where `stop` can see the tiles that it records."""
    return three | {"workers": 1}


@pytest.fixture
def old(one):
    """Values of several tiles."""
    return np.random.default_rng(0).standard_normal((200, sized(one, 500, 900)))


def times_under(path):
    files = [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
    return {file: (file.stat().st_atime_ns, file.stat().st_mtime_ns) for file in files}


def rewrite(path, new):
    """With other values, but the same sizes and times."""
    times = times_under(path)
    sizes = [file.stat().st_size for file in times]
    if path.suffix == ".npy":
        np.save(path, new)
    else:
        zarr.open_array(path / "values" if path.stem == "store" else path, mode="r+")[:] = new
    for file, both in times.items():
        os.utime(file, ns=both)
    assert sizes == [file.stat().st_size for file in times]


def zero_some(file):
    size = file.stat().st_size
    with file.open("r+b") as opened:
        opened.seek(size // 4)
        opened.write(bytes(min(4096, size // 2)))


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of a file's last change")
@pytest.mark.parametrize("name", ["x.npy", "plain.zarr", "store.zarr"])
def test_an_input_rewritten_with_its_size_and_time_restored(name, old, one, tmp_path):
    data, out, options = tmp_path / name, tmp_path / "out.zarr", within("2MiB", one)
    if name == "plain.zarr":
        plain_zarr(data, old, (100, 100), compressors=None)
    else:
        flows.export(old, data, **one)
    stop(2, flows.cov, data, out, **options)
    rewrite(data, 2 * old)
    result = flows.cov(data, out, **options)
    np.testing.assert_allclose(result, np.cov(2 * old.T), atol=1e-12)
    assert not result.report.units_resumed


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of a file's last change")
def test_an_input_rewritten_so_during_a_job(old, one, tmp_path):
    np.save(data := tmp_path / "x.npy", old)

    def progress(event):
        if event.stage == "cov merge":
            rewrite(data, 2 * old)

    with pytest.raises(InputError, match="changed while it was being read"):
        flows.cov(data, tmp_path / "out.zarr", progress=progress, **one)


def test_a_store_may_be_linked_or_closed_while_a_job_needs_it(old, one, tmp_path):
    flows.export(old, data := tmp_path / "store.zarr", **one)
    stop(2, flows.cov, data, out := tmp_path / "out.zarr", **within("2MiB", one))
    shutil.copytree(data, tmp_path / "backup.zarr", copy_function=os.link)

    def progress(event):
        for file in times_under(data):
            file.chmod(0o400)

    result = flows.cov(data, out, progress=progress, **within("2MiB", one))
    np.testing.assert_allclose(result, np.cov(old.T), atol=1e-12)
    assert result.report.units_resumed


def test_a_damaged_tile_is_computed_again(old, one, tmp_path):
    np.save(data := tmp_path / "x.npy", old)
    stop(2, flows.cov, data, out := tmp_path / "out.zarr", **within("2MiB", one))
    zero_some(next(tmp_path.glob("*.partial/*/result/values/c/0/0")))
    result = flows.cov(data, out, **within("2MiB", one))
    np.testing.assert_allclose(result, np.cov(old.T), atol=1e-12)
    assert result.report.units_resumed


def test_a_tiles_damaged_edges_are_found_again(old, one, tmp_path):
    np.save(data := tmp_path / "x.npy", old)
    options = within("2MiB", one) | {"threshold": 0.15}
    stop(2, flows.cov, data, out := tmp_path / "out.zarr", **options)
    zero_some(next(tmp_path.glob("*.partial/*/state/edges/0/0")))
    found, upper = flows.cov(data, out, **options).to_arrow(), np.triu(np.cov(old.T), 1)
    np.testing.assert_allclose(found[2], upper[abs(upper) >= 0.15], atol=1e-12)


def test_damaged_rows_of_classes_are_never_used(old, one, tmp_path):
    np.save(data := tmp_path / "x.npy", old)
    options = within("2MiB", one) | {"by": np.arange(200) % 2}
    stop(2, flows.cov, data, out := tmp_path / "out.zarr", **options)
    zero_some(next(tmp_path.glob("*.partial/*/scratch/classes/rows/c/0/0")))
    with pytest.raises(StoreError, match="damaged when a run"):
        flows.cov(data, out, **options)
    np.testing.assert_allclose(flows.cov(data, out, **options)[1], np.cov(old[1::2].T), atol=1e-12)


@pytest.mark.parametrize("name", ["out.zarr", "out.csv", "out.npy", "out.parquet", "out/"])
def test_a_damaged_output_is_never_committed(name, old, one, tmp_path):
    np.save(data := tmp_path / "x.npy", values := old.reshape(-1, 4)[:2000])
    stop(1, flows.export, data, out := f"{tmp_path}/{name}", **one)
    folder = "result" if name == "out.zarr" else "files"
    files = filter(Path.is_file, tmp_path.glob(f"*.partial/*/{folder}/**/*"))
    zero_some(max(files, key=lambda file: file.stat().st_size))
    with pytest.raises(StoreError, match="damaged when a run"):
        flows.export(data, out, **one)
    assert os.listdir(tmp_path) == ["x.npy"]
    np.testing.assert_array_equal(flows.export(data, out, **one).to_numpy(), values)


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out.parquet", "out/"])
def test_an_output_with_no_checksums_is_flushed_before_it_is_named(
    name, one, tmp_path, monkeypatch
):
    out, flushed, fsync = tmp_path / name, set(), os.fsync

    def recording(descriptor):
        if not out.exists():
            flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recording)
    flows.sort([3, 1, 2], f"{tmp_path}/{name}", **one)
    assert {file.stat().st_ino for file in [out, *out.glob("*")]} <= flushed
