"""Flows against a real S3 server: SeaweedFS, on loopback, with made-up keys.

With `EVERY_CASE=1` in the environment, it runs all of the flows' cases and not only some.
"""

import json
import logging
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr

from outcore import flows
from outcore.chunked import InputError, OutcoreError, OutputError, StoreError
from outcore.chunked.fs import _s3, _s3_output
from outcore.chunked.fs._files import as_path, copy_files, files_under
from tests.faults.cases import CASES, assert_same
from tests.faults.test_resuming import stop
from tests.support import outcore, plain_zarr, within

KEY, SECRET = "made-up-key", "made-up-secret"
SOME_CASES = ["cov-edges", "unique", "pagerank-raw", "update"]
PORTS = ["master.port", "volume.port", "filer.port", "s3.port"]


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def forget_connections():
    _s3._filesystem.cache_clear()
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def server(device, tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("weed") or device == "gpu":
        pytest.skip("needs SeaweedFS's `weed`, and workers in this process")
    folder = tmp_path_factory.mktemp("weed")
    user = {"credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{"name": "test", **user}]}))
    ports = dict(zip([*PORTS, *(f"{name}.grpc" for name in PORTS)], free_ports(8), strict=True))
    flags = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1"}
    flags |= {"s3.config": folder / "s3.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
    flags |= {"master.volumeSizeLimitMB": 256, "volume.max": 30, "volume.minFreeSpace": "100MiB"}
    flags |= {"master.electionTimeout": "200ms", "master.heartbeatInterval": "50ms"}
    words = [f"-{name}={value}" for name, value in (flags | ports).items()]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    with (
        subprocess.Popen(["weed", "server", "-s3", *words], **quiet) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            for name in ("AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
                patch.delenv(name, raising=False)
            for name, value in settings.items():
                patch.setenv(name, value)
            forget_connections()
            for _ in range(600):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", ports["s3.port"])):
                        break
                time.sleep(0.1)
            s3fs.S3FileSystem().mkdir("bucket")
            yield
        finally:
            process.kill()
            forget_connections()


@pytest.fixture
def place(server):
    return as_path(f"s3://bucket/{uuid.uuid4().hex}")


@pytest.fixture(scope="module")
def inputs(server, answers):
    copy = as_path("s3://bucket/inputs")
    list(copy_files(answers.inputs, copy, lambda name: len(name.parts) == 1))
    return copy


@pytest.mark.parametrize("name", CASES if os.environ.get("EVERY_CASE") else SOME_CASES)
def test_inputs_outputs_and_scratch(name, answers, inputs, place, three):
    case = CASES[name]
    if case.input.endswith(".zarr"):
        copy = place / case.out if case.in_place else place / "in" / case.input
        list(copy_files(answers.inputs / case.input, copy))
    case.run(inputs, place, **within("16MiB", three) | {"workers": 2})
    assert_same(case.answer(place), answers[name])
    assert not [file for file in files_under(place) if ".partial" in str(file)]


def test_a_sort_resumes_with_its_runs_on_s3(answers, inputs, place, three, tmp_path):
    case, options = CASES["sort"], within("4MiB", three) | {"scratch": f"{place}/scratch"}
    stop(3, case.run, inputs, tmp_path, **options)
    assert case.run(inputs, tmp_path, **options | {"workers": 1}).report.units_resumed >= 3
    assert_same(case.answer(tmp_path), answers["sort"])
    assert not place.exists()


def test_text_resumes_on_s3(answers, inputs, place, three):
    case, options = CASES["export"], within("4MiB", three)
    stop(3, case.run, inputs, place, **options)
    assert case.run(inputs, place, **options).report.units_resumed
    assert_same(case.answer(place), answers["export"])


def test_other_programs_data_and_objects(place, three, tmp_path):
    values = np.arange(60.0).reshape(20, 3) ** 2
    plain_zarr(f"{place}/plain.zarr", values, (7, 2))
    found = flows.cov(f"{place}/plain.zarr", f"{place}/cov.zarr", **three)
    np.testing.assert_allclose(zarr.open(f"{place}/cov.zarr/values", mode="r"), np.cov(values.T))
    np.testing.assert_allclose(found.to_dask().compute(scheduler="sync"), np.cov(values.T))
    for number in (2, 10):
        (place / f"parts/{number}.csv").put(f"a,b\n{number},1\n".encode())
    for name in ("parts", "parts/*.csv"):
        assert flows.export(
            f"{place}/{name}", tmp_path / "t.zarr", overwrite=True, **three
        ).to_arrow()["a"].to_pylist() == [2, 10]
    ordered = flows.sort([3, 1, 2], scratch=f"{place}/scratch", **three)
    assert (ordered.to_numpy().tolist(), ordered.searchsorted(2)) == ([1, 2, 3], 1)
    assert flows.info(f"{place}/parts")["bytes"] == 17


def test_a_mistyped_bucket_is_named_and_not_made(server, three):
    for place in ({"out": "s3://typo/x.csv"}, {"scratch": "s3://typo/scratch"}):
        with pytest.raises(OutputError, match=r"s3://typo/.* No such bucket"):
            flows.sort([2, 1], **place, **three)
    with pytest.raises(OutcoreError, match="No such bucket"):
        flows.info("s3://typo/*.csv")


def test_a_store_is_never_replaced_and_a_file_only_when_asked(place, three):
    for name in ("out.zarr", "out.csv"):
        flows.sort([2, 1], f"{place}/{name}", **three)
    with pytest.raises(OutputError, match="never replaced"):
        flows.sort([4, 3], f"{place}/out.zarr", overwrite=True, **three)
    with pytest.raises(OutputError, match="--overwrite"):
        flows.sort([4, 3], f"{place}/out.csv", **three)
    assert flows.sort([4, 3], f"{place}/out.csv", overwrite=True, **three).to_numpy()[0] == 3
    (place / "out.zarr/0/values/c/0").put(bytes(20))
    with pytest.raises(StoreError, match=r"s3://bucket/.*/values/c/0 fails"):
        flows.verify(f"{place}/out.zarr", **three)


@pytest.mark.parametrize("out", ["out.zarr", "out/"])
def test_half_a_commit_never_opens(out, inputs, place, three, monkeypatch):
    copy, paths = _s3.S3Path.copy_to, (f"{inputs}/keys.npy", f"{place}/{out}")
    three = three | ({"part_size": "1MB"} if out == "out/" else {})

    def dying(source, target):
        if target.name == "part-00000.parquet" or target == place / out / "zarr.json":
            raise KeyboardInterrupt
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_s3.S3Path, "copy_to", dying)
        flows.sort(*paths, **three)
    assert len(files_under(place / out)) > 1
    with pytest.raises(InputError):
        flows.open(paths[1])
    with pytest.raises(ValueError):
        pq.read_table(
            paths[1][5:], filesystem=_s3._filesystem()
        ) if out == "out/" else zarr.open_group(paths[1], mode="r")
    result = flows.sort(*paths, **three)
    assert result.report.units_resumed == result.report.units and result.rows == 400_000


def test_a_live_lock_holds_and_a_dead_one_lapses(place, three, monkeypatch):
    monkeypatch.setattr(_s3_output, "_LEASE_SECONDS", 2)
    monkeypatch.setattr(_s3_output, "_BEAT_SECONDS", 0.1)
    (first := _s3_output.S3Output(f"{place}/out.zarr")).begin()
    with pytest.raises(OutputError, match="another run"):
        flows.sort([2, 1], f"{place}/out.zarr", **three)
    with first._lease._guard:  # its process is frozen
        (second := _s3_output.S3Output(f"{place}/out.zarr")).begin()
    with pytest.raises(OutputError, match="another run"):
        first.commit(place / "anything")
    first.remove_partial()
    second.confirm()
    second.release()
    assert flows.sort([2, 1], f"{place}/out.zarr", **three).to_numpy().tolist() == [1, 2]


def test_keys_reach_no_log_report_or_store(inputs, place, three, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    stop(2, flows.sort, f"{inputs}/keys.npy", f"{place}/out.zarr", **within("4MiB", three))
    said = [file.read_bytes().decode("latin-1") for file in files_under(place)]
    said.append(repr(flows.sort(f"{inputs}/keys.npy", f"{place}/out.zarr", **three).report))
    for url in (f"s3://{KEY}:{SECRET}@bucket/x.npy", f"s3://bucket/x.npy?Signature={SECRET}"):
        with pytest.raises(OutcoreError, match="environment") as refused:
            flows.sort(url, **three)
        said.append(str(refused.value))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-but-wrong")
    run = outcore("sort", f"{inputs}/keys.npy")
    assert run.returncode == 1 and "S3 answered" in run.stderr and len(run.stderr.splitlines()) == 1
    assert not any(
        word in text for text in (*said, caplog.text, run.stderr) for word in (KEY, SECRET)
    )
