"""Disks that fail and stores that rot: a message that names it, and earlier results intact."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import BudgetError, InputError, OutputError, StoreError
from outcore.chunked.fs._output import Output
from tests.faults.cases import CASES
from tests.support import outcore, within


@pytest.fixture(scope="module")
def stores(answers, one, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    table = answers.inputs / "table.parquet"
    flows.cov(table, folder / "matrix.zarr", by="kind", columns=["key", "value"], **one)
    flows.sort(table, folder / "table.zarr", by="name", compress=True, **one)
    graph = flows.import_graph([["a", "b"], ["b", "c"]], folder / "graph.zarr", **one)
    flows.update(graph, insert=[["c", "d"]], delete=[["a", "b"]], compact_at=9, **one)
    flows.bfs(graph, source="b", **one)
    shutil.copytree(answers.inputs / "changed.zarr", folder / "weighted.zarr")
    flows.update(folder / "weighted.zarr", vertices=[-1], compact_at=9, **one)
    return folder


@pytest.mark.parametrize("kind", ["matrix", "table", "graph", "weighted"])
def test_verify_reads_every_chunk(kind, stores, three, tmp_path):
    store = shutil.copytree(stores / f"{kind}.zarr", tmp_path / "store.zarr")
    chunks = [path for path in store.rglob("*") if path.is_file() and path.name != "zarr.json"]
    assert flows.verify(store, **three).facts["chunks"] == len(chunks)
    for number, chunk in enumerate(chunks):
        if "partitions" in chunk.parts:  # without it, the rest cannot be listed
            continue
        content = bytearray(chunk.read_bytes())
        content[len(content) // 2] ^= 1
        chunk.write_bytes(content) if number % 2 else chunk.unlink()
    with pytest.raises(StoreError, match=r"chunk .*store.zarr.* (is missing|fails)") as found:
        flows.verify(store, **three)
    damaged = sum("partitions" not in chunk.parts for chunk in chunks)
    assert f"{damaged} of {len(chunks)} chunks" in found.value.__notes__[-1]


def test_verify_misses_a_whole_array_and_refuses_other_data(stores, answers, one, tmp_path):
    store = shutil.copytree(stores / "graph.zarr", tmp_path / "store.zarr")
    shutil.rmtree(store / "snapshots/0/in_degrees")
    with pytest.raises(StoreError, match="in_degrees"):
        flows.verify(store, **one)
    with pytest.raises(InputError, match="not an outcore store"):
        flows.verify(answers.inputs / "keys.npy", **one)


def test_a_damaged_store_never_replaces_its_copy(stores, one, tmp_path):
    bad, good = (shutil.copytree(stores / "graph.zarr", tmp_path / n) for n in ("a.zarr", "b.zarr"))
    (bad / "snapshots/0/in/0/c/0").unlink()
    with pytest.raises(StoreError, match=r"a.zarr.* is missing"):
        flows.export(bad, good, overwrite=True, **one)
    assert flows.verify(good, **one).facts["chunks"]


def test_the_verify_command(stores):
    assert json.loads(outcore("verify", stores / "table.zarr", "--json").stdout)["chunks"] > 5


@pytest.mark.parametrize("out", ["out.zarr", "out.parquet", "out.csv"])
def test_a_write_that_fails_names_its_file_and_spares_the_old_result(out, three, tmp_path):
    """A limit on a file's size fails a write just as a full disk does."""
    resource = pytest.importorskip("resource")
    np.save(tmp_path / "keys.npy", np.random.default_rng(0).integers(0, 1 << 60, 300_000))
    old = flows.sort([3, 1, 2], tmp_path / out, **three)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    options = within("2MiB" if out != "out.zarr" else "1GiB", three) | {"overwrite": True}
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OutputError, match=f"{out}.partial.*File too large"):
            flows.sort(tmp_path / "keys.npy", tmp_path / out, **options | {"workers": 1})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.to_numpy().tolist() == [1, 2, 3]
    assert flows.sort(tmp_path / "keys.npy", tmp_path / out, **options).rows == 300_000


def test_a_target_that_cannot_be_written(one, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"out.zarr cannot be written: Not a directory"):
        flows.sort([2, 1], tmp_path / "file" / "out.zarr", **one)


def test_a_run_that_ends_as_ours_begins_is_named(tmp_path, monkeypatch):
    def vanishing(path, *_, **__):
        raise FileExistsError(17, "File exists", str(path))

    monkeypatch.setattr("pathlib.Path.mkdir", vanishing)
    with pytest.raises(OutputError, match="another run is writing"):
        Output(str(tmp_path / "out.zarr")).begin()


def test_memory_that_another_process_took(answers, three, tmp_path, monkeypatch):
    def taken(*_):
        raise MemoryError("cannot allocate")

    case, options = CASES["sort"], within("2MiB", three)
    with monkeypatch.context() as patch, pytest.raises(BudgetError, match="Another process"):

        def progress(event):
            if event.stage == "sort cuts":
                patch.setattr("outcore.clusters.executor._workspace.backend_for", taken)

        case.run(answers.inputs, tmp_path, progress=progress, **options)
    assert case.run(answers.inputs, tmp_path, **options).report.units_resumed


def test_a_card_whose_memory_is_taken_during_a_job(one, tmp_path):
    if one["device"] == "cpu" or os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.skip("this takes a whole card, so it must run alone")
    import cupy

    taken, runtime = [], cupy.cuda.runtime

    def take(_):
        if not taken:
            taken.append(runtime.malloc(runtime.memGetInfo()[0] - (128 << 20)))

    np.save(keys := tmp_path / "keys.npy", np.arange(1 << 25)[::-1])
    old = flows.sort([2, 1], out := tmp_path / "out.zarr", **one)
    try:
        with pytest.raises(BudgetError, match="Another process may have taken"):
            flows.sort(keys, out, overwrite=True, progress=take, **one)
    finally:
        runtime.free(taken[0])
    assert old.to_numpy().tolist() == [1, 2]
    assert (flows.sort(keys, out, overwrite=True, **one).to_numpy() == np.arange(1 << 25)).all()


def test_two_runs_for_one_output_do_not_mix(three, tmp_path):
    started, tried = Event(), Event()

    def wait(event):
        started.set()
        tried.wait(60)

    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(flows.sort, [2, 1], tmp_path / "out.zarr", progress=wait, **three)
        started.wait(60)
        with pytest.raises(OutputError, match="another run is writing"):
            flows.sort([9, 8], tmp_path / "out.zarr", **three)
        tried.set()
    assert first.result().to_numpy().tolist() == [1, 2]
    assert os.listdir(tmp_path) == ["out.zarr"]


def test_an_unknown_npy_format_is_refused(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.arange(3), (2, 0))
        file.seek(6)
        file.write(b"\x09")
    with pytest.raises(InputError, match=r"format is 9\.0"):
        flows.info(tmp_path / "x.npy")
